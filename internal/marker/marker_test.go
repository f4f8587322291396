package marker

import (
	"errors"
	"fmt"
	"testing"

	"github.com/zmqdr/zmqdr/internal/mq"
)

var (
	previous, next = mq.ID{1}, mq.ID{2}
	errBroken      = errors.New("the connection broke")
)

// world is the other side of one unit of work. Each call there goes one of several ways, by the
// next of the choices.
type world struct {
	choices []int
	made    int

	marker   mq.ID // the one that is committed
	open     bool  // a unit that has swapped it is undecided
	lateYes  bool  // and its commit is still on the way
	worked   bool
	recorded bool
	arrived  int
}

const ways = 4

func (w *world) choose() int {
	if w.made == len(w.choices) {
		w.choices = append(w.choices, 0)
	}
	w.made++
	return w.choices[w.made-1]
}

// advance moves to the next sequence of choices, and reports whether there is one.
func advance(choices []int) ([]int, bool) {
	for len(choices) > 0 && choices[len(choices)-1] == ways-1 {
		choices = choices[:len(choices)-1]
	}
	if len(choices) > 0 {
		choices[len(choices)-1]++
	}
	return choices, len(choices) > 0
}

func (w *world) end(commit bool) {
	if commit && w.open {
		w.marker = next
		w.arrived++
	}
	w.open = false
}

func (w *world) do(t *testing.T, s Step) error {
	way := w.choose()
	if s != Commit {
		w.open = true
		w.worked = w.worked || s == Work && way == 0
		w.recorded = s == Record && way == 0
		return [ways]error{nil, errBroken, mq.QFull, mq.NoMsgAvailable}[way]
	}
	if !w.worked || !w.recorded {
		t.Fatal("a commit left too soon:", w.choices)
	}
	w.lateYes = way == 1
	if way == 0 || way == 3 {
		w.end(way == 0)
	}
	return [ways]error{nil, errBroken, mq.UnexpectedError, fmt.Errorf("%w", ErrBackedOut)}[way]
}

func (w *world) Get(id mq.ID) error {
	switch w.choose() {
	case 1:
		w.end(w.lateYes) // it notices the old connection's end just now
	case 2:
		return errBroken
	case 3:
		return mq.GetInhibited
	}
	if w.open || id != w.marker {
		return mq.NoMsgAvailable
	}
	return nil
}

func (*world) Put(mq.ID, string) error { panic("asking puts nothing") }
func (*world) Commit() error           { panic("asking commits nothing") }
func (*world) Backout() error          { return nil }

func TestEveryEndIsTheTruthWhateverFails(t *testing.T) {
	ends := map[Step]int{}
	for choices, more := []int{}, true; more; {
		w := &world{choices: choices, marker: previous}
		r := Send(func(s Step) error { return w.do(t, s) })
		for range 3 {
			if r.End == InDoubt {
				r = Settle(w, previous, next)
			}
		}
		w.end(w.lateYes)
		if r.End == InDoubt {
			calm := *w
			calm.choices, calm.made = nil, 0
			r = Settle(&calm, previous, next)
			ends[InDoubt]++
		}
		if r.End == InDoubt || (r.End == Committed) != (w.arrived == 1) || (r.End == Abandoned) == w.recorded {
			t.Fatalf("%+v in %+v", r, w)
		}
		ends[r.End]++
		choices, more = advance(w.choices)
	}
	if len(ends) != 4 {
		t.Error("the ends that were reached:", ends)
	}
}
