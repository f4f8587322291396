package xmitq

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zmqdr/zmqdr/xmitq/internal/local/recoverylog"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// device is a backend in memory whose power can be cut at any step. Its journal is the real recovery log.
type device struct {
	mu       sync.Mutex
	random   *rand.Rand
	fuse     int // steps until the power goes; 0 is never
	off      bool
	syncLies bool
	secrets  *Keys
	capacity int // of the vault; 0 is no limit

	files   [2]deviceFile
	reached recoverylog.Mark
	values  map[string][]byte
	deleted map[string][]byte // chunks that may come back
	written int
	reads   int
	log     *recoverylog.Log
}

const deviceLogSize = 128 << 10

var errPowerCut = errors.New("the power is off")

func newDevice(seed uint64) *device {
	d := &device{random: rand.New(rand.NewPCG(seed, 0)), values: map[string][]byte{}, deleted: map[string][]byte{}}
	for i := range d.files {
		d.files[i] = deviceFile{device: d, content: make([]byte, deviceLogSize)}
	}
	return d
}

// start restores the power. Any part of what was not synced may have reached the files.
func (d *device) start() (*Store, error) {
	for i := range d.files {
		d.files[i].settle(func() bool { return d.random.IntN(3) > 0 })
	}
	for _, key := range slices.Sorted(maps.Keys(d.deleted)) {
		if d.random.IntN(10) == 0 && d.capacity == 0 {
			d.values[key] = d.deleted[key]
		}
	}
	clear(d.deleted)
	d.off = false
	d.log = &recoverylog.Log{Files: [2]recoverylog.File{&d.files[0], &d.files[1]}, Size: deviceLogSize, Salt: 1, Reached: d.reached}
	d.log.Synced = func(end recoverylog.Mark) error {
		return d.step(func() {
			if d.random.IntN(2) == 0 && !d.syncLies { // the witness is never synced, so it may stay behind
				d.reached = end
			}
		})
	}
	return openOn(d, "memory", Options{SkipDamagedLog: d.syncLies, Keys: d.secrets})
}

func (d *device) step(change func()) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fuse--; d.off || d.fuse == 0 {
		d.off = true
		return errPowerCut
	}
	change()
	return nil
}

func locked[T any](d *device, read func() T) T {
	d.mu.Lock()
	defer d.mu.Unlock()
	return read()
}

type deviceFile struct {
	*device
	content  []byte
	unsynced []sector
}

type sector struct {
	at   int
	data []byte
}

func (f *deviceFile) settle(reaches func() bool) {
	for _, s := range f.unsynced {
		if reaches() {
			f.content = append(f.content, make([]byte, max(s.at+len(s.data)-len(f.content), 0))...)
			copy(f.content[s.at:], s.data)
		}
	}
	f.unsynced = nil
}

func (f *deviceFile) ReadAll() ([]byte, error) { return bytes.Clone(f.content), nil }

func (f *deviceFile) WriteAt(p []byte, at int64) (int, error) {
	return len(p), f.step(func() {
		for data := range slices.Chunk(bytes.Clone(p), 512) {
			f.unsynced, at = append(f.unsynced, sector{int(at), data}), at+512
		}
	})
}

func (f *deviceFile) Sync() error {
	return f.step(func() {
		if !f.syncLies {
			f.settle(func() bool { return true })
		}
	})
}

func (f *deviceFile) Truncate(size int64) error {
	return f.step(func() { f.content = f.content[:size] })
}

func (d *device) Files() []string            { return nil }
func (d *device) Claim() error               { return nil }
func (d *device) Release() error             { return nil }
func (d *device) Refresh() error             { return nil }
func (d *device) Journal() seam.Journal      { return d.log }
func (d *device) Vault() seam.Vault          { return d }
func (d *device) Identity() seam.Identity    { return seam.Identity{ID: "simulated", Salt: 1} }
func (d *device) Findings() []error          { return nil }
func (d *device) MarkTakenOver(string) error { return nil }
func (d *device) Free() int64                { return int64(locked(d, func() int { return d.capacity }) - d.used()) }

func (d *device) KeepDamaged(name string, fill func(io.Writer) error) (string, error) {
	return name, fill(io.Discard)
}

func (d *device) used() int {
	return locked(d, func() (n int) {
		for _, value := range d.values {
			n += len(value)
		}
		return n
	})
}

func (d *device) Admit(owed int64, replacement bool) error {
	if locked(d, func() int { return d.capacity }) > 0 && d.Free() < owed && !replacement {
		return ErrNoSpace
	}
	return nil
}

func (d *device) Get(key []byte) ([]byte, error) {
	return locked(d, func() []byte {
		d.reads++
		return bytes.Clone(d.values[string(key)])
	}), nil
}

func (d *device) keys(prefix []byte) []string {
	keys := locked(d, func() []string { return slices.Sorted(maps.Keys(d.values)) })
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, string(prefix)) })
}

func (d *device) Records(prefix []byte, visit func(key, value []byte) error) (err error) {
	for _, key := range d.keys(prefix) {
		err = errors.Join(err, visit([]byte(key), d.values[key]))
	}
	return err
}

func (d *device) Reach(blob uint64) error {
	if d.values[string(seam.ChunkKey(blob, 0))] == nil {
		return errors.New("a blob is gone")
	}
	return nil
}

func (d *device) Write(changes ...seam.Change) error {
	for _, c := range changes {
		err := d.step(func() {
			if key := string(c.Key); c.Value != nil {
				d.values[key], d.written = bytes.Clone(c.Value), d.written+len(c.Value)
			} else if before := d.values[key]; before != nil {
				if delete(d.values, key); key[0] == seam.BlobPrefix {
					d.deleted[key] = before
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *device) DeleteBlobs(ids []uint64) (int64, error) {
	return int64(len(ids)), d.DeleteUnknownBlobs(func(id uint64) bool { return !slices.Contains(ids, id) })
}

func (d *device) DeleteUnknownBlobs(known func(uint64) bool) (err error) {
	for _, key := range d.keys([]byte{seam.BlobPrefix}) {
		if !known(seam.BlobOf([]byte(key))) {
			err = cmp.Or(err, d.Write(seam.Change{Key: []byte(key)}))
		}
	}
	return err
}

func (d *device) Reclaim(_ context.Context, share func() float64) error { share(); return nil }

// simulate runs a test on a device, and on a fake clock.
func simulate(t *testing.T, test func(*testing.T, *device, *Store)) {
	synctest.Test(t, func(t *testing.T) {
		d := newDevice(1)
		s, err := d.start()
		must(t, err)
		defer crash(t, s)
		test(t, d, s)
	})
}

// awaitSweep lets the fake clock run until the sweeper must have saved everything.
func awaitSweep() { time.Sleep(lingerWhenQuiet + time.Second); synctest.Wait() }
