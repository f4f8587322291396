package format

import (
	"bytes"
	"testing"
)

func FuzzEntry(f *testing.F) {
	f.Add([]byte("record"), "QUEUE", uint64(7), 3)
	f.Fuzz(func(t *testing.T, data []byte, name string, n uint64, cut int) {
		_, _, _ = ParseEntry(data)
		_, _, _ = ParseEntry(appendFrame(nil, unsealed, func(b []byte) []byte { return append(append(b, data...), 0) }))
		Sealing{}.UnpackPage(data, &Contents{Count: PageCells, Live: 1<<PageCells - 1})

		one := Cell{Tag: Tag{Arrived: n, Binding: n / 2}, Record: append(data, 1)}
		e := Entry{Puts: []PutOp{{Ref: Ref{Lane: n, Seq: n + 1}, Key: LaneKey{Queue: name}, Cell: one, Size: uint64(len(one.Record))}, {Link: &Contents{Count: 3, Live: 5, Blob: n}}}, Notes: []Note{{Key: name, Value: data}}}
		encoded := e.AppendTo(nil)
		if got, rest, err := ParseEntry(encoded); err != nil || len(rest) > 0 || !bytes.Equal(got.AppendTo(nil), encoded) {
			t.Fatal("an entry did not come back:", err)
		}
		if _, _, err := ParseEntry(encoded[:uint(cut)%uint(len(encoded))]); err == nil {
			t.Fatal("part of an entry passed for a whole one")
		}
		label := &PageIndex{Contents: Contents{Count: 2, Live: 2, Blob: n}}
		if cells, _ := (Sealing{}).UnpackPage(Sealing{}.PackPage(nil, label, []Cell{{}, one}), &label.Contents); cells[1].Tag != one.Tag || !bytes.Equal(cells[1].Record, one.Record) {
			t.Fatal("a page did not come back")
		}
	})
}
