package xmitq

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/zmqdr/zmqdr/xmitq/internal/sealed"
)

func keysOf(t fataler, lines ...string) *Keys {
	keys, err := sealed.ParseKeys([]byte(strings.Join(lines, "\n")))
	must(t, err)
	return keys
}

// holdsPlain reports whether a device shows the start of a message's body, or any descriptor.
func (d *device) holdsPlain(id int) bool {
	all := slices.Concat(append(slices.Collect(maps.Values(d.values)), d.files[0].content, d.files[1].content)...)
	return bytes.Contains(all, bodyOf(id, 32)) || bytes.Contains(all, []byte("MD  \x02\x00\x00\x00"))
}

// leaveSome stores message 0 in a page, 1 as a large body, 2 in a prepared unit and 3 in the log,
// from a first id.
func leaveSome(t *testing.T, s *Store, first int) {
	must(t, errors.Join(commitOne(s, first, 2000), commitOne(s, first+1, 300_000)))
	u := s.Begin()
	put(t, u, Target{Queue: s.Queue("P")}, first+2, 100, 0)
	_, err := s.Prepared.Add(u, []byte("branch"))
	must(t, err)
	awaitSweep()
	must(t, commitOne(s, first+3, 100))
}

func TestTakingUpAKeyAndRotatingItSurviveAPowerCutAtEachStep(t *testing.T) {
	old, next := NewKey(), NewKey()
	for name, before := range map[string]*Keys{"taking up": nil, "rotating": keysOf(t, old)} {
		for step, finished := 1, false; !finished; step++ {
			synctest.Test(t, func(t *testing.T) {
				d := newDevice(uint64(step))
				d.secrets = before
				s, err := d.start()
				must(t, err)
				leaveSome(t, s, 0)
				crash(t, s)
				d.secrets, d.fuse = keysOf(t, next, old), step
				if s, err = d.start(); err == nil {
					crash(t, s)
					finished = true
				}
				d.fuse = 0
				s, err = d.start()
				must(t, err)
				crash(t, s)
				d.secrets = keysOf(t, next)
				s, err = d.start()
				must(t, err)
				defer crash(t, s)
				same(t, fmt.Sprint(name, " at step ", step), []any{readable(t, s.Queue("Q"), Selector{}), len(s.Prepared.Claim())}, []any{[]int{0, 1, 3}, 1})
			})
		}
	}
}

func TestPlainDataGoesWithItsMessages(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	must(t, errors.Join(commitOne(s, 0, 2000), commitOne(s, 1, 300_000), commitOne(s, 2, 100), s.Close()))
	keys := keysOf(t, NewKey())
	reopen := func() (s *Store) {
		s, err := Open(dir, Options{Keys: keys, MinFree: 1})
		must(t, err)
		return s
	}
	s = reopen()
	must(t, commitOne(s, 3, 2000))
	same(t, "at first", []any{s.Encryption().PlainLeft != "", readable(t, s.Queue("Q"), Selector{})}, []any{true, []int{0, 1, 2, 3}})
	move(t, s.Queue("Q"), func(int) *Queue { return nil })
	for range 3 {
		must(t, s.Close())
		if s = reopen(); s.reclaimer.hasResidue() {
			must(t, s.reclaimer.reclaimOnce(t.Context(), func() float64 { return garbageToScrub }))
		}
	}
	same(t, "plain data that is left", s.Encryption().PlainLeft, "")
	must(t, s.Close())
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		for id := range 4 {
			same(t, fmt.Sprint("message ", id, " is in ", path), bytes.Contains(content, bodyOf(id, 32)), false)
		}
		return err
	}))
}

func TestAWrongKeyChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDevice(1)
		d.secrets = keysOf(t, NewKey())
		s, err := d.start()
		must(t, err)
		leaveSome(t, s, 0)
		crash(t, s)
		for id := range 4 {
			same(t, "a message is readable", d.holdsPlain(id), false)
		}
		for want, keys := range map[string]*Keys{"give --key-file": nil, "not in the key file": keysOf(t, NewKey())} {
			d.secrets, d.written = keys, 0
			_, err = d.start()
			fails(t, "opening it", err, want)
			same(t, "bytes written", d.written, 0)
		}
	})
}

// Each value of the vault is changed, or replaced by each other, or by its own earlier self.
func TestATamperedValueIsNeverAnotherMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDevice(1)
		d.secrets, d.capacity = keysOf(t, NewKey()), 1<<30
		s, err := d.start()
		must(t, err)
		leaveSome(t, s, 0)
		earlier := locked(d, func() map[string][]byte { return maps.Clone(d.values) })
		leaveSome(t, s, 4)
		must(t, s.Close())
		whole, files, reached, noticed := maps.Clone(d.values), [2][]byte{bytes.Clone(d.files[0].content), bytes.Clone(d.files[1].content)}, d.reached, 0
		for key, value := range whole {
			flipped := bytes.Clone(value)
			flipped[len(flipped)/2]++
			for _, forged := range append(slices.Collect(maps.Values(whole)), flipped, earlier[key]) {
				d.values, d.files[0].content, d.files[1].content, d.reached = maps.Clone(whole), bytes.Clone(files[0]), bytes.Clone(files[1]), reached
				if d.values[key] = forged; forged == nil {
					continue
				} else if s, err = d.start(); err != nil {
					noticed++
					continue
				}
				got := readable(t, s.Queue("Q"), Selector{}) // which checks each body against its descriptor
				same(t, "each is one that was put, once and in order", slices.IsSorted(got) && len(slices.Compact(slices.Clone(got))) == len(got), true)
				crash(t, s)
			}
		}
		same(t, "some were refused", noticed > 0, true)
	})
}

func TestAReplayedGroupIsRefused(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	p := join(t, db.URL())
	p.keys = keysOf(t, NewKey())
	s, err := p.Create(t.Context())
	must(t, errors.Join(err, commitOne(s, 0, 10), commitOne(s, 1, 10)))
	crash(t, s)
	db.Do("UPDATE zmqdr_journal SET records = (SELECT records FROM zmqdr_journal WHERE number = 1)")
	_, err = tryClaim(p, s.ID())
	fails(t, "opening it", err, "recovery log is damaged")
}

func TestWhatIsSetAsideIsSealed(t *testing.T) {
	keys := keysOf(t, "# ours", "  "+NewKey()+" \r")
	s, err := Open(t.TempDir(), Options{Keys: keys})
	must(t, err)
	defer crash(t, s)
	path, err := s.backend.KeepDamaged("message", func(w io.Writer) error { _, err := io.WriteString(w, "4111 1111"); return err })
	must(t, err)
	kept, err := os.ReadFile(path)
	var plain bytes.Buffer
	must(t, errors.Join(err, keys.Decrypt(&plain, bytes.NewReader(kept))))
	same(t, "as kept, and decrypted", []any{bytes.Contains(kept, plain.Bytes()), plain.String()}, []any{false, "4111 1111"})
}
