package xmitq

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/zmqdr/zmqdr/compress"
	"github.com/zmqdr/zmqdr/internal/mq"
)

func TestMain(m *testing.M) {
	// The compressor makes its channels on first use, which must not happen inside a test's synctest bubble.
	_, _ = compress.Unpack(compress.Pack(nil, make([]byte, 64<<10)))
	goleak.VerifyTestMain(m)
}

type fataler interface {
	Helper()
	Fatal(...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open has a small log, so that it turns often.
func open(t fataler, dir string) *Store {
	t.Helper()
	s, err := Open(dir, Options{logSize: 256 << 10, MinFree: 1})
	must(t, err)
	return s
}

// crash closes the store with no last sweep, so that reopening it needs the log.
func crash(t fataler, s *Store) {
	s.stop()
	s.workers.Wait()
	must(t, s.release())
}

// bodyOf does not compress, so it can be found on disk.
func bodyOf(id, size int) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(id), byte(id >> 8), byte(id >> 16)}).Read(body)
	return body
}

func put(t fataler, u *Unit, to Target, id, size int, priority int32) {
	t.Helper()
	must(t, tryPut(u, to, id, size, priority))
}

func tryPut(u *Unit, to Target, id, size int, priority int32) error {
	return u.Put(newPut(to, id, size, priority))
}

func newPut(to Target, id, size int, priority int32) *Put {
	d := mq.NewDescriptor()
	d.Persistence, d.Priority, d.Feedback = mq.Persistent, priority, int32(id)
	return &Put{To: to, Descriptor: d, Body: bytes.NewReader(bodyOf(id, size)), Size: size}
}

// fill commits messages with the ids from first up to end.
func fill(t fataler, q *Queue, first, end, size int) {
	t.Helper()
	u := q.store.Begin()
	for id := first; id < end; id++ {
		if put(t, u, Target{Queue: q}, id, size, 0); id%50 == 0 {
			must(t, u.Commit())
		}
	}
	must(t, u.Commit())
}

func same(t *testing.T, what string, got, want any) {
	t.Helper()
	if got, want := fmt.Sprint(got), fmt.Sprint(want); got != want {
		t.Fatalf("%s: got %.300s, want %.300s", what, got, want)
	}
}

// every returns first, first+step and so on, below end.
func every(first, end, step int) (ids []int) {
	for id := first; id < end; id += step {
		ids = append(ids, id)
	}
	return ids
}

// idOf also checks the body.
func idOf(m *Message) (int, error) {
	r, id := m.Open(), int(m.Descriptor.Feedback)
	defer r.Close()
	body, err := io.ReadAll(r)
	if err == nil && !bytes.Equal(body, bodyOf(id, m.Size)) {
		err = fmt.Errorf("the body of message %d has changed", id)
	}
	return id, err
}

func readable(t fataler, q *Queue, sel Selector) (ids []int) {
	t.Helper()
	for sel.After = (&Cursor{}); ; {
		m, err := q.Browse(sel)
		if must(t, err); m == nil {
			return ids
		}
		if id, err := idOf(m); !errors.Is(err, ErrDamaged) {
			must(t, err)
			ids = append(ids, id)
		}
	}
}

// spoil changes one byte in each place under dir that holds part.
func spoil(t *testing.T, pattern string, part []byte, offset int) {
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		if at := bytes.Index(content, part); at >= 0 {
			content[at+offset] ^= 0xFF
			must(t, os.WriteFile(path, content, 0o600))
			return
		}
	}
	t.Fatal("found nothing to spoil in", pattern)
}

func threeMessages(t *testing.T, size int) (*Store, string) {
	dir := t.TempDir()
	s := open(t, dir)
	for id := range 3 {
		u := s.Begin()
		put(t, u, Target{Queue: s.Queue("Q")}, id, size, 0)
		must(t, u.Commit())
	}
	return s, dir
}

func TestDamagedBodyIsSetAside(t *testing.T) {
	for name, c := range map[string]struct {
		size  int
		files string
	}{"log": {2000, "recovery*"}, "page": {2000, "badger/*.vlog"}, "blob": {300_000, "badger/*.vlog"}} {
		t.Run(name, func(t *testing.T) {
			s, dir := threeMessages(t, c.size)
			if name == "log" {
				crash(t, s)
			} else {
				must(t, s.Close())
			}
			spoil(t, filepath.Join(dir, c.files), bodyOf(1, c.size)[100:132], 0)
			s = open(t, dir)
			defer crash(t, s)
			ids := readable(t, s.Queue("Q"), Selector{})
			kept, _ := filepath.Glob(filepath.Join(dir, "damaged", "message-*"))
			if stats := s.Queue("Q").Stats(); fmt.Sprint(ids) != "[0 2]" || stats.Damaged != 1 || stats.Depth != 2 || len(kept) != 1 {
				t.Errorf("read %v with %+v, and kept %v", ids, stats, kept)
			}
		})
	}
}

func TestDamagedLogIsRefusedUntilAccepted(t *testing.T) {
	s, dir := threeMessages(t, 100)
	crash(t, s)
	spoil(t, filepath.Join(dir, "recovery*"), []byte("MD  "), -20)
	if _, err := Open(dir, Options{TakeOverFor: "another"}); err == nil || !strings.Contains(err.Error(), "--skip-damaged-log") {
		t.Fatal(err)
	}
	s, err := Open(dir, Options{SkipDamagedLog: true})
	must(t, err)
	defer crash(t, s)
	if ids := readable(t, s.Queue("Q"), Selector{}); fmt.Sprint(ids) != "[1 2]" {
		t.Error("read", ids)
	}
}

func TestNewerFormatIsNotTouched(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "store.json"), []byte(`{"format": 3}`), 0o600))
	_, err := Open(dir, Options{})
	if files, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "newer zmqdr") || len(files) != 1 {
		t.Error(err, files)
	}
}

func TestOneAddressIsReadPastAnother(t *testing.T) {
	onBothBackends(t, func(t *testing.T, newPlace func() func(fataler) *Store) {
		s := newPlace()(t)
		defer crash(t, s)
		u, q := s.Begin(), s.Queue("Q")
		for id, queue := range []string{"FULL", "FREE", "FULL", "FREE"} {
			put(t, u, Target{q, Address{Queue: queue}}, id, 10, 0)
		}
		must(t, u.Commit())
		same(t, "read", readable(t, q, Selector{Skip: func(a Address) bool { return a.Queue == "FULL" }}), "[1 3]")
	})
}

func FuzzEntry(f *testing.F) {
	f.Add([]byte("record"), "QUEUE", uint64(7), 3)
	f.Fuzz(func(t *testing.T, data []byte, name string, n uint64, cut int) {
		_, _, _ = parseEntry(data)
		_, _, _ = parseEntry(appendFrame(nil, unsealed, func(b []byte) []byte { return append(append(b, data...), 0) }))
		sealing{}.unpackPage(data, &contents{count: pageSlots, live: 1<<pageSlots - 1})

		one := slot{tag: tag{arrived: n, binding: n / 2}, record: append(data, 1)}
		e := entry{puts: []putOp{{ref: ref{n, n + 1}, key: laneKey{queue: name}, slot: one, size: uint64(len(one.record))}, {link: &contents{count: 3, live: 5, blob: n}}}, notes: []note{{name, data}}}
		encoded := e.appendTo(nil)
		if got, rest, err := parseEntry(encoded); err != nil || len(rest) > 0 || !bytes.Equal(got.appendTo(nil), encoded) {
			t.Fatal("an entry did not come back:", err)
		}
		if _, _, err := parseEntry(encoded[:uint(cut)%uint(len(encoded))]); err == nil {
			t.Fatal("part of an entry passed for a whole one")
		}
		label := &pageIndex{contents: contents{count: 2, live: 2, blob: n}}
		if slots, _ := (sealing{}).unpackPage(sealing{}.packPage(nil, label, []slot{{}, one}), &label.contents); slots[1].tag != one.tag || !bytes.Equal(slots[1].record, one.record) {
			t.Fatal("a page did not come back")
		}
	})
}
