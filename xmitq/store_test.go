package xmitq

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/zmqdr/zmqdr/compress"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/test/rig/postgres"
)

var slow = flag.Bool("slow", false, "make the tests that draw their cases at random draw many more")

// cases returns how many a test draws: as many as its own flag asks for, or else few, or with -slow many.
func cases(asked, few, many int) int {
	switch {
	case asked > 0:
		return asked
	case *slow:
		return many
	}
	return few
}

func TestMain(m *testing.M) {
	// The compressor makes its channels on first use, which must not happen inside a synctest bubble.
	_, _ = compress.Unpack(compress.Pack(nil, make([]byte, 64<<10)))
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		postgres.StopShared()
		os.Exit(code)
	}))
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
	s, err := Open(dir, Options{LogSize: 256 << 10, MinFree: 1})
	must(t, err)
	return s
}

// crash closes the store with no last sweep, so that reopening it needs the log.
func crash(t fataler, s *Store) {
	s.stop()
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

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateErrors()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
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
			stats := s.Queue("Q").Stats()
			same(t, "read, damaged, depth, and files kept", []any{ids, int(stats.Damaged), stats.Depth, len(kept)}, []any{[]int{0, 2}, 1, 2, 1})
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
	same(t, "read", readable(t, s.Queue("Q"), Selector{}), []int{1, 2})
}

func TestNewerFormatIsNotTouched(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "store.json"), []byte(`{"format": 4}`), 0o600))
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
		same(t, "read", readable(t, q, Selector{Skip: func(a Address) bool { return a.Queue == "FULL" }}), []int{1, 3})
	})
}

func TestALocalStoreKnowsIfItIsEmptyAndIsNeverRetired(t *testing.T) {
	simulate(t, func(t *testing.T, _ *device, s *Store) {
		isEmpty := func() bool {
			empty, err := s.IsEmpty()
			must(t, err)
			return empty
		}
		same(t, "empty at first", isEmpty(), true)
		retired, err := s.Retire()
		same(t, "retired", []any{retired, err}, []any{false, errNotInPool})
		must(t, s.Takeovers.SetUnderWay("other", true))
		same(t, "empty during a takeover", isEmpty(), false)
		must(t, s.Takeovers.SetUnderWay("other", false))
		must(t, commitOne(s, 1, 10))
		same(t, "empty with a message", isEmpty(), false)
		err = s.Begin().CommitWith(s.Begin())
		same(t, "a pull", err, errNotInPool)
	})
}
