package xmitq

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

var powerCuts = flag.Int("cuts", 0, "how many power cuts TestPowerCuts makes")

// worker puts to a queue of its own, moves from that to a second, and takes from both.
// It knows what they must hold, or, after a commit that failed, the two things that they may.
type worker struct {
	name        string
	random      *rand.Rand
	lastID      int
	held, maybe [2][]int
}

func (w *worker) queue(s *Store, n int) *Queue { return s.Queue(fmt.Sprint(w.name, n)) }

func (w *worker) commitOne(s *Store) (err error) {
	u, next := s.Begin(), [2][]int{slices.Clone(w.held[0]), slices.Clone(w.held[1])}
	defer u.Release()
	for range w.random.IntN(3) * w.random.IntN(20) {
		w.lastID++
		size := map[int]int{0: 140_000, 1: 9000}[w.random.IntN(60)] + 300
		next[0], err = append(next[0], w.lastID), cmp.Or(err, tryPut(u, Target{Queue: w.queue(s, 0)}, w.lastID, size, 0))
	}
	if w.random.IntN(5) == 0 {
		err = cmp.Or(err, u.spill())
	}
	from := w.random.IntN(2)
	for range w.random.IntN(len(w.held[from])/2 + 1) {
		m, failure := u.Take(w.queue(s, from), Selector{})
		if m == nil {
			return cmp.Or(failure, errors.New("a message is not there"))
		}
		if from == 0 && w.random.IntN(2) == 0 {
			next[1], err = append(next[1], next[0][0]), cmp.Or(err, u.Copy(m, Target{Queue: w.queue(s, 1)}))
		}
		next[from] = next[from][1:]
	}
	if err != nil {
		return err
	}
	if w.maybe, err = next, u.Commit(); err == nil {
		w.held = next
	}
	return err
}

// survives cuts the power again and again, also during recovery, and reports the first loss.
func survives(t *testing.T, d *device, cuts int) error {
	workers := make([]*worker, 3)
	for i := range workers {
		workers[i] = &worker{name: fmt.Sprint("W", i, "."), random: rand.New(rand.NewPCG(d.random.Uint64(), 0))}
	}
	for range cuts {
		d.fuse = 1 + d.random.IntN(1+d.random.IntN(200))
		s, err := d.start()
		if errors.Is(err, errPowerCut) {
			continue
		} else if err != nil {
			return err
		}
		for _, w := range workers {
			got := [2][]int{readable(t, w.queue(s, 0), Selector{}), readable(t, w.queue(s, 1), Selector{})}
			if !slices.EqualFunc(got[:], w.held[:], slices.Equal) && !slices.EqualFunc(got[:], w.maybe[:], slices.Equal) {
				crash(t, s)
				return fmt.Errorf("%s holds %v, not %v or %v", w.name, got, w.held, w.maybe)
			}
			w.held, w.maybe = got, got
		}
		var running sync.WaitGroup
		running.Go(func() { s.reclaimer.repack(t.Context()) })
		for _, w := range workers {
			running.Go(func() {
				for err := error(nil); !errors.Is(err, errPowerCut); {
					if err = w.commitOne(s); err != nil && !errors.Is(err, errPowerCut) {
						t.Error(err)
						return
					}
				}
			})
		}
		running.Wait()
		crash(t, s)
	}
	return nil
}

func TestPowerCuts(t *testing.T) {
	t.Parallel()
	const cutsEach = 20
	for seed := range cases(*powerCuts, 200, 1000) / cutsEach {
		if err := survives(t, newDevice(uint64(seed)), cutsEach); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestPowerCutsCatchAMissingSync(t *testing.T) {
	t.Parallel()
	d := newDevice(1)
	d.syncLies = true
	// Torn messages are set aside, so the loss shows as a difference, or as a refusal.
	if survives(t, d, 40) == nil {
		t.Error("nothing was lost")
	}
}
