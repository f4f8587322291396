package field

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

type record struct {
	Number int32
	Name   [2]byte
	Words  []string
}

func (r *record) Fields(c *Codec) {
	c.Tag("REC ")
	c.Int32(&r.Number)
	c.Text(r.Name[:])
	List(c, &r.Words, func(word *string) { c.String(word) })
}

func TestOneDescriptionWritesAndReads(t *testing.T) {
	var otherCase Charset
	for i := range 256 {
		otherCase.ToLatin1[i], otherCase.FromLatin1[i] = byte(i)^0x20, byte(i)^0x20
	}
	want := record{0x0102, [2]byte{'a', 'b'}, []string{"xy", ""}}
	for format, stored := range map[Format]string{
		{}:                                     "REC \x02\x01\x00\x00ab\x02\x02xy\x00",
		{BigEndian: true, Charset: &otherCase}: "rec\x00\x00\x00\x01\x02AB\x02\x02xy\x00",
	} {
		var got record
		rest, err := Decode([]byte(stored+"rest"), format, &got)
		if diff := cmp.Diff([]any{stored, want, "rest", nil}, []any{string(Append(nil, format, &want)), got, string(rest), err}); diff != "" {
			t.Error(diff)
		}
		for n := range len(stored) {
			if _, err := Decode([]byte(stored[:n]), format, &got); err == nil {
				t.Errorf("the first %d bytes of %q passed for all of it", n, stored)
			}
		}
	}
}

func TestACountIsCheckedBeforeItIsAllocated(t *testing.T) {
	var got record
	if _, err := Decode([]byte("REC 1234ab\xff\xff\x7f"), Format{}, &got); err == nil || got.Words != nil {
		t.Errorf("%d words were made: %v", len(got.Words), err)
	}
}
