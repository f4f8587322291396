package display

import (
	"testing"
	"time"
)

func TestADifferenceThatOutlastsARolloutIsAProblem(t *testing.T) {
	now := time.Now()
	old := now.Add(-rolloutTime)
	for other, want := range map[Setup]int{
		{"1", "file", "key", 5, old}:  0,
		{"2", "other", "", 5, now}:    0,
		{"2", "file", "key", 5, old}:  1,
		{"1", "other", "key", 5, old}: 1,
		{"1", "file", "", 5, old}:     1,
		{"1", "file", "key", 9, old}:  1,
		{}:                            1,
	} {
		d := Snapshot{Time: now, Pool: []Member{{State: Served, Setup: Setup{"1", "file", "key", 5, old}}, {State: Closed}, {State: Served, Setup: other}}}
		if got := d.poolProblems(); len(got) != want {
			t.Errorf("beside %v: got %v, want %d problems", other, got, want)
		}
	}
}
