package move

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// One unit of work of a command that goes through a queue holds this much at most.
const (
	unitMessages = 1000
	unitBytes    = 2 << 20
)

// tally goes through a queue a unit of work at a time, and counts what becomes of the messages.
// Each unit is atomic, so an interruption loses and doubles nothing.
type tally struct {
	ctx      context.Context
	unit     *xmitq.Unit
	progress command.Progress
	// beforeCommit, if set, adds notes to each unit.
	beforeCommit func()

	moved, stayed map[command.Flow]int
	count         int
	toldAt        time.Time
}

func (o *Mover) newTally(progress command.Progress) *tally {
	return &tally{ctx: o.life, unit: o.store.Begin(), progress: progress, moved: map[command.Flow]int{}, stayed: map[command.Flow]int{}, toldAt: time.Now()}
}

// each visits the messages that sel finds until it finds no more. visit may add to v.unit.
func (v *tally) each(q *xmitq.Queue, sel xmitq.Selector, visit func(*xmitq.Message) error) error {
	defer v.unit.Release()
	for more := true; more; {
		for n, size := 0, 0; more && n < unitMessages && size < unitBytes; n++ {
			m, err := q.Browse(sel)
			if more = m != nil; more {
				size, err = size+m.Size, visit(m)
			}
			if err = cmp.Or(err, v.ctx.Err()); err != nil {
				return err
			}
		}
		if v.beforeCommit != nil && v.unit.Len() > 0 {
			v.beforeCommit()
		}
		if err := v.unit.Commit(); err != nil {
			return err
		}
		if time.Since(v.toldAt) > time.Second {
			v.toldAt = time.Now()
			v.progress(command.Counted(v.count, "message") + " so far")
		}
	}
	return nil
}

func (v *tally) went(origin string, to xmitq.Target) {
	v.moved[command.Flow{Queue: routing.Opened(origin), Xmitq: to.Queue.Name(), RemoteQueue: to.Address.Queue, RemoteQMgr: to.Address.QMgr}]++
	v.count++
}

func (v *tally) stays(origin, reason string, messages int) {
	if messages > 0 {
		v.stayed[command.Flow{Queue: routing.Opened(origin), Reason: reason}] += messages
	}
}

func (v *tally) outcome(verb string) command.Outcome {
	outcome := command.Summary(v.count, "%s %s", command.Counted(v.count, "message"), verb)
	outcome.Moved, outcome.Stayed = flows(v.moved), flows(v.stayed)
	return outcome
}

func flows(counts map[command.Flow]int) []command.Flow {
	sorted := slices.SortedFunc(maps.Keys(counts), func(a, b command.Flow) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Xmitq, b.Xmitq), cmp.Compare(a.RemoteQueue, b.RemoteQueue), cmp.Compare(a.Reason, b.Reason))
	})
	for i, flow := range sorted {
		sorted[i].Messages = counts[flow]
	}
	return sorted
}
