package recoverylog

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
)

type memoryFile []byte

func (f *memoryFile) ReadAll() ([]byte, error) { return *f, nil }
func (f *memoryFile) Sync() error              { return nil }
func (f *memoryFile) Truncate(int64) error     { return nil }

func (f *memoryFile) WriteAt(p []byte, at int64) (int, error) {
	*f = append(*f, make([]byte, max(int(at)+len(p)-len(*f), 0))...)
	return copy((*f)[at:], p), nil
}

// logWith writes generation 1 and, after an empty record, generation 2. The log knows how far it
// has come.
func logWith(t *testing.T, records ...string) (l *Log, files *[2]memoryFile) {
	files = &[2]memoryFile{}
	l = &Log{Files: [2]File{&files[0], &files[1]}, Salt: 7, Synced: func(end Mark) error { l.Reached = end; return nil }}
	generation := uint64(1)
	for _, record := range records {
		if err := l.Append(generation, []byte(record)); err != nil {
			t.Fatal(err)
		} else if record == "" {
			generation++
		}
	}
	return l, files
}

// replayed shows a missing group as "?".
func replayed(l *Log, saved uint64) (groups []string) {
	replay, _ := l.Read(saved)
	for _, g := range replay.Groups {
		if g.Missing {
			g.Records = []byte("?")
		}
		groups = append(groups, string(g.Records))
	}
	return groups
}

func TestAGroupCannotVanishUnseen(t *testing.T) {
	for _, c := range []struct {
		file, block int
		want        string
	}{{0, 9, "a b  c d"}, {1, 0, "? b  c d"}, {1, 1, "a ?  c d"}, {1, 2, "a b ? c d"}, {0, 0, "a b  ? d"}, {0, 1, "a b  c ?"}} {
		l, files := logWith(t, "a", "b", "", "c", "d")
		if at := c.block * blockSize; at < len(files[c.file]) {
			files[c.file][at+9] ^= 1
		}
		if got := strings.Join(replayed(l, 0), " "); got != c.want {
			t.Errorf("with block %d of file %d damaged: read %q, want %q", c.block, c.file, got, c.want)
		}
	}
}

func TestOnlyThisStoresUnsavedGroupsAreRead(t *testing.T) {
	l, _ := logWith(t, "a", "", "c")
	afterSaving := replayed(l, 1)
	l.Salt++
	if got := fmt.Sprint(afterSaving, replayed(l, 1)); got != "[c] [?]" {
		t.Error("read", got)
	}
}

// Whatever part of the last write reaches the disk, the groups before it are whole, and it is whole
// or absent.
func FuzzTornTail(f *testing.F) {
	f.Add("first", strings.Repeat("last", 3000), uint(5000), uint(512))
	f.Add("first", "last", uint(0), uint(9))
	f.Add("", "last", uint(0), uint(0))
	f.Fuzz(func(t *testing.T, first, last string, from, length uint) {
		first += "."
		l, files := logWith(t, first, last)
		l.Reached = Mark{}
		l.parse([]byte(last))
		tail := files[1][padded(headerSize+len(first)):][:headerSize+len(last)]
		before, lost := bytes.Clone(tail), tail[from%uint(len(tail)):]
		clear(lost[:min(length, uint(len(lost)))])
		want := []string{first}
		if bytes.Equal(before, tail) {
			want = append(want, last)
		}
		if got := replayed(l, 0); !slices.Equal(got, want) {
			t.Fatalf("read %q, want %q", got, want)
		}
	})
}
