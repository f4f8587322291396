package recoverylog

import (
	"bytes"
	"os"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func logWith(t *testing.T, records ...[]byte) (*Log, Files) {
	files := Files{Dir: t.TempDir(), Size: 16 * blockSize, Salt: 7}
	must(t, files.Create())
	l, err := Open(files, 1, func(error) {})
	must(t, err)
	for _, record := range records {
		must(t, l.Append(func(b []byte) []byte { return append(b, record...) }).Wait())
	}
	return l, files
}

// Whatever part of the last write reaches the disk, the groups before it are whole, and it is whole or absent.
func FuzzTornTail(f *testing.F) {
	f.Add([]byte("first"), bytes.Repeat([]byte("last"), 3000), uint(5000), uint(512))
	f.Add([]byte("first"), []byte("last"), uint(0), uint(9))
	f.Add([]byte{}, []byte("last"), uint(0), uint(0))
	f.Fuzz(func(t *testing.T, first, last []byte, from, length uint) {
		l, files := logWith(t, first, last)
		must(t, l.Close())
		content, err := os.ReadFile(files.path(1))
		must(t, err)
		files.parse(last, 1)
		tail := content[padded(headerSize+len(first)):][:headerSize+len(last)]
		before, lost := bytes.Clone(tail), tail[from%uint(len(tail)):]
		clear(lost[:min(length, uint(len(lost)))])
		must(t, os.WriteFile(files.path(1), content, 0o600))

		groups, _, err := files.Read(0)
		must(t, err)
		want := [][]byte{first}
		if bytes.Equal(before, tail) {
			want = append(want, last)
		}
		if len(groups) != len(want) {
			t.Fatalf("read %d groups, want %d", len(groups), len(want))
		}
		for i, g := range groups {
			if !g.Intact || !bytes.Equal(g.Records, want[i]) {
				t.Fatalf("group %d is %+v", i, g)
			}
		}
	})
}

func TestNothingIsAcknowledgedAfterAFailedWrite(t *testing.T) {
	l, _ := logWith(t, []byte("fine"))
	working := l.files[1]
	broken, err := os.Open(working.Name())
	must(t, err)
	defer broken.Close()
	for _, file := range []*os.File{broken, working} {
		l.writing.Lock()
		l.files[1] = file
		l.writing.Unlock()
		if l.Append(func(b []byte) []byte { return append(b, 1) }).Wait() == nil || l.Durable() != 1 {
			t.Error("a write was acknowledged")
		}
	}
	must(t, l.Close())
}
