package xmitq

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// move sends each of a queue's messages where way says, or nowhere for nil.
func move(t *testing.T, from *Queue, way func(id int) *Queue) {
	u := from.store.Begin()
	for {
		m, err := u.Take(from, Selector{})
		if must(t, err); m == nil {
			must(t, u.Commit())
			return
		}
		if to := way(int(m.Descriptor.Feedback)); to != nil {
			must(t, u.Copy(m, Target{Queue: to}))
		}
	}
}

func fillToTheBrim(t *testing.T, d *device, s *Store) (size int) {
	fill(t, s.Queue("Q"), 0, 2000, 2000)
	awaitSweep()
	size = d.used()
	locked(d, func() bool { d.capacity, d.written = size-1000, 0; return true })
	same(t, "a put", tryPut(s.Begin(), Target{Queue: s.Queue("Q")}, 0, 1, 0), ErrNoSpace)
	return size
}

func TestAMoveNeedsNoRoomAndItsSpaceComesBackInStep(t *testing.T) {
	simulate(t, func(t *testing.T, d *device, s *Store) {
		size, halves := fillToTheBrim(t, d, s), []*Queue{s.Queue("EVEN"), s.Queue("ODD")}
		move(t, s.Queue("Q"), func(id int) *Queue { return halves[id%2] })
		awaitSweep()
		same(t, "under a hundredth of the backlog was written", locked(d, func() int { return d.written }) < size/100, true)
		same(t, "one half", readable(t, halves[0], Selector{}), every(0, 2000, 2))

		move(t, halves[0], func(int) *Queue { return nil })
		awaitSweep()
		same(t, "half of the space is free again, though each blob held both halves", d.used() < size*55/100, true)
		same(t, "the other half", readable(t, halves[1], Selector{}), every(1, 2000, 2))
		move(t, halves[1], func(int) *Queue { return nil })
		awaitSweep()
		same(t, "blobs left", len(d.keys([]byte("b"))), 0)
	})
}

func TestAReplacementIsLetIntoAFullStore(t *testing.T) {
	simulate(t, func(t *testing.T, d *device, s *Store) {
		fillToTheBrim(t, d, s)
		u, dead := s.Begin(), Target{Queue: s.Queue("DEAD")}
		_, err := u.Take(s.Queue("Q"), Selector{})
		must(t, err)
		same(t, "as large as what was taken, with a header", tryPut(u, dead, 1, 2172, 0), nil)
		same(t, "another", tryPut(u, dead, 2, 2172, 0), ErrNoSpace)
	})
}

func TestOpenUnitsAreBoundedTogether(t *testing.T) {
	simulate(t, func(t *testing.T, d *device, s *Store) {
		var units []*Unit
		queues := []*Queue{s.Queue("A"), s.Queue("B")}
		for range 20 {
			u := s.Begin()
			for id := range 2000 {
				put(t, u, Target{Queue: queues[id%2]}, id, 2000, int32(9+id%3)) // all of which count as 9
			}
			units = append(units, u)
		}
		same(t, "80 MB in open units take under 24 MiB", s.room.uncommitted.Load() < 24<<20, true)

		before := locked(d, func() int { return d.written })
		fill(t, s.Queue("SMALL"), 0, 40, 2000)
		same(t, "bytes that a small unit spilled", locked(d, func() int { return d.written })-before, 0)

		must(t, units[19].Commit())
		same(t, "what a spilled unit committed", readable(t, queues[1], Selector{}), every(1, 2000, 2))
		for _, u := range units {
			u.Backout()
		}
		awaitSweep()
		same(t, "depth, memory, and whether the rest was deleted", []any{queues[0].Depth(), int(s.room.uncommitted.Load()), d.used() < 5<<20}, []any{1000, 0, true})
	})
}

func TestTooManyOpenUnitsAreRefused(t *testing.T) {
	simulate(t, func(t *testing.T, _ *device, s *Store) {
		to := Target{Queue: s.Queue("Q")}
		for s.room.uncommitted.Load() <= allUnitsMemory {
			put(t, s.Begin(), to, 0, maxInlineBody, 0)
		}
		u := s.Begin()
		same(t, "a unit's first put", tryPut(u, to, 1, 10, 0), nil)
		same(t, "its second is refused", errors.Is(tryPut(u, to, 2, 10, 0), ErrUnitsFull), true)
	})
}

func TestABindingOpensOnceThroughASpillAndAMove(t *testing.T) {
	simulate(t, func(t *testing.T, _ *device, s *Store) {
		u, b := s.Begin(), s.Bind(Target{Queue: s.Queue("FIRST")}, "RQ")
		for id := range 100 {
			p := newPut(b.Target(), id, 10, 0)
			p.Binding = b
			must(t, u.Put(p))
		}
		must(t, u.spill())
		b.Redirect(Target{Queue: s.Queue("SECOND")})
		b.Loosen()
		must(t, u.Commit())
		opens := Selector{Match: func(m *Message) bool { return m.Opens && m.Binding == b.ID() }}
		same(t, "it opens with", readable(t, s.Queue("SECOND"), opens), []int{0})
		move(t, s.Queue("SECOND"), func(int) *Queue { return s.Queue("THIRD") })
		same(t, "and after a move", []any{readable(t, s.Queue("THIRD"), opens), s.Queue("FIRST").Depth(), b.Spent()}, []any{[]int{0}, 0, false})
		move(t, s.Queue("THIRD"), func(int) *Queue { return nil })
		same(t, "spent", b.Spent(), true)
	})
}

func TestMessagesExpireWithNoReader(t *testing.T) {
	simulate(t, func(t *testing.T, _ *device, s *Store) {
		u, q := s.Begin(), s.Queue("Q")
		for id := range 30_000 {
			p := newPut(Target{Queue: q}, id, 10, 0)
			p.Descriptor.Expiry = []int32{mq.ExpiryUnlimited, 10, 1000}[id%3]
			if must(t, u.Put(p)); id%100 == 99 {
				must(t, u.Commit())
			}
		}
		held := s.Begin()
		_, err := held.Take(q, Selector{Match: func(m *Message) bool { return m.Descriptor.Feedback == 1 }})
		must(t, err)
		time.Sleep(5 * time.Second)
		same(t, "depth after 5 s, with one held by a reader", q.Depth(), 20_001)
		held.Release()
		time.Sleep(100 * time.Second)
		same(t, "expired", q.Stats().Expired, 20_000)
		same(t, "left", readable(t, q, Selector{}), every(0, 30_000, 3))
	})
}

func TestAValueInAnothersPlaceIsNeverDelivered(t *testing.T) {
	for _, size := range []int{2000, 200_000} {
		simulate(t, func(t *testing.T, d *device, s *Store) {
			for id := range 2 {
				fill(t, s.Queue("Q"), id, id+1, size)
				awaitSweep()
			}
			keys := d.keys([]byte("b"))
			locked(d, func() bool { d.values[keys[0]] = d.values[keys[len(keys)/2]]; return true })
			same(t, "read, and damaged", []any{readable(t, s.Queue("Q"), Selector{}), s.Queue("Q").Stats().Damaged}, []any{[]int{1}, int64(1)})
		})
	}
}

func TestAMissingValueIsNotGivenUp(t *testing.T) {
	simulate(t, func(t *testing.T, d *device, s *Store) {
		fill(t, s.Queue("Q"), 0, 3, 2000)
		awaitSweep()
		key := d.keys([]byte("b"))[0]
		value := locked(d, func() []byte { defer delete(d.values, key); return d.values[key] })
		_, err := s.Queue("Q").Browse(Selector{})
		same(t, "the error names verify", strings.Contains(fmt.Sprint(err), "zmqdr verify"), true)
		locked(d, func() bool { d.values[key] = value; return true })
		same(t, "once it is back", readable(t, s.Queue("Q"), Selector{}), []int{0, 1, 2})
	})
}

func TestAPreparedUnitCommitsInAFullStore(t *testing.T) {
	simulate(t, func(t *testing.T, d *device, s *Store) {
		u := s.Begin()
		for id := range 300 { // enough to spill, and to leave some in memory
			put(t, u, Target{Queue: s.Queue("P")}, id, 2000, 0)
		}
		p, err := s.Prepared.Add(u, []byte("branch"))
		must(t, err)
		fillToTheBrim(t, d, s)
		must(t, p.Decide(true, nil, nil))
		awaitSweep()
		same(t, "what it committed", readable(t, s.Queue("P"), Selector{}), every(0, 300, 1))
	})
}

// awayUntil is a place that does not answer before a time.
type awayUntil struct {
	seam.Room
	back time.Time
}

func (a awayUntil) Admit(int64, bool) error {
	if time.Now().Before(a.back) {
		return ErrAway
	}
	return nil
}

func TestAPutWaitsTenSecondsForTheDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		r := &room{place: awayUntil{back: began.Add(15 * time.Second)}, failed: t.Context()}
		same(t, "the first put", []any{r.await(false), time.Since(began)}, []any{ErrAway, 10 * time.Second})
		same(t, "the second", []any{r.await(false), time.Since(began)}, []any{nil, 15 * time.Second})
	})
}
