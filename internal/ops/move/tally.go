package move

import (
	"cmp"
	"context"
	"log/slog"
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
	audit        *slog.Logger // or nil, when no operator is at work
	handled      [][]any      // for that, once the unit has been committed

	moved, stayed map[command.Flow]int
	count         int
	toldAt        time.Time
}

func (o *Mover) newTally(progress command.Progress) *tally {
	return &tally{ctx: o.life, unit: o.store.Begin(), progress: progress, moved: map[command.Flow]int{}, stayed: map[command.Flow]int{}, toldAt: time.Now()}
}

// tallyFor is newTally for an operator's command, each of whose messages is audited.
func (o *Mover) tallyFor(r command.Request, progress command.Progress) *tally {
	v := o.newTally(progress)
	if !r.DryRun && o.audit.Enabled(o.life, slog.LevelInfo) {
		v.audit = o.audit.With("by", r.By, "command", r.Command, "from", r.Name)
	}
	return v
}

// handle notes for the audit log that the unit removes a message, or sends it to a queue.
func (v *tally) handle(m *xmitq.Message, to string) {
	if v.audit != nil {
		v.handled = append(v.handled, []any{"msg_id", m.Descriptor.MsgID.String(), "queue", routing.Opened(m.Origin), "to", to})
	}
}

func (v *tally) writeAudit() {
	for _, attributes := range v.handled {
		v.audit.Info("message", attributes...)
	}
	v.handled = v.handled[:0]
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
		if v.writeAudit(); time.Since(v.toldAt) > time.Second {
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
