// Package marker makes a commit on another system happen exactly once, even if its answer is lost.
//
// A marker is a small persistent message on a sync queue there. Each unit of work swaps the last
// marker for a new one, so whichever of the two can be got afterwards says whether it was committed.
// docs/guarantees.md has the rules. This package only decides: its callers do the I/O.
package marker

import (
	"errors"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// Step is the next thing to do with a unit of work, or the end that it has reached.
type Step int

// The steps of a new unit, those of one in doubt, and the ends.
const (
	Swap   Step = iota // get the previous marker and put the new one, in the unit
	Work               // do the rest of the unit, and learn that all of it succeeded
	Record             // sync our half and both markers' ids here
	Commit

	AskForNew
	AskForPrevious

	Committed
	BackedOut // after it was recorded
	Abandoned // no commit left, and nothing is recorded
	InDoubt
)

// ErrBackedOut is how a caller says that the answer to a commit was a certain no.
var ErrBackedOut = errors.New("it was backed out")

// IsAbsent reports whether a get has shown that a marker is not there. Only 2033 does.
func IsAbsent(err error) bool { return mq.ReasonOf(err) == mq.NoMsgAvailable }

// next is the whole protocol. Every failure before the commit abandons the unit, and none after
// it does: from there, only the commit's answer or a marker ends the doubt.
func (s Step) next(err error) Step {
	switch {
	case s < Commit && err == nil:
		return s + 1
	case s < Commit:
		return Abandoned
	case s == Commit && err == nil, s == AskForNew && err == nil:
		return Committed
	case s == Commit && errors.Is(err, ErrBackedOut), s == AskForPrevious && err == nil:
		return BackedOut
	case s == AskForNew && IsAbsent(err):
		return AskForPrevious
	}
	return InDoubt
}

// Result is how a unit has ended, the last step that was tried, and that step's error.
type Result struct {
	End, At Step
	Err     error
}

func run(from Step, do func(Step) error) Result {
	r := Result{End: from}
	for r.End < Committed {
		r.At = r.End
		r.Err = do(r.At)
		r.End = r.At.next(r.Err)
	}
	return r
}

// Send takes a new unit from [Swap] to [Commit], for as long as do succeeds.
// The caller then settles its own half as the end says, in the write that removes its record.
func Send(do func(Step) error) Result { return run(Swap, do) }

// Settle finds out what became of a unit in doubt. While the other side still holds
// the old connection's unit open, neither marker can be got, and the doubt stays.
func Settle(q Queue, previous, next mq.ID) Result {
	return run(AskForNew, func(s Step) error {
		if s == AskForNew {
			return Ask(q, next)
		}
		return Ask(q, previous)
	})
}
