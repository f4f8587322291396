package note

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestWhatEachKindStores(t *testing.T) {
	got := []Changes{
		Flag("f/").Is("a", true), Flag("f/").Is("a", false), Text[string]("t/").Is("a", "x"),
		JSON[[]int]("j/").Is("a", []int{}), JSON[[]int]("j/").Is("a", nil),
	}
	want := []Changes{{"f/a": {1}}, {"f/a": nil}, {"t/a": []byte("x")}, {"j/a": []byte("[]")}, {"j/a": nil}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
