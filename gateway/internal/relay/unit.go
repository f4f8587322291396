package relay

import (
	"errors"

	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Decide carries an MQCMIT, an MQBACK or an MQDISC for a unit that has no work in the gateway.
// It reports false, having done nothing, if there is no line or the unit cannot be left to home.
func (r *Relay) Decide(call *transport.Call) (decided bool, err error) {
	if err := r.drain(); err != nil || r.line == nil || !r.work.IsHomesAlone() {
		return err != nil, err
	}
	p, err := r.ask(call.First, &call.Data, 0)
	t, atStake := call.First.Type, r.work.Has(txn.AtHome) // a listener's message may have joined meanwhile
	r.work.End(t != wire.TypeBackout && err == nil && p.call.Reason == mq.OK)
	switch {
	case err == nil:
		if t == wire.TypeDisconnect {
			r.line.End()
			r.hangUp()
		}
		return true, r.answer(call, p)
	case !isTrouble(err):
		return true, err
	case !atStake || t == wire.TypeBackout:
		return true, nil // a lost line backs out
	}
	return true, commitRefusal(err)
}

// commitRefusal never gives 2102, which would invite the application to commit again.
func commitRefusal(err error) error {
	if t, is := errors.AsType[*trouble](err); is && t.unsent {
		return mq.BackedOut.Because("the connection to the home queue manager broke: %s", t.Error())
	}
	return refusal(err, true)
}

// Commit is part of [txn.Home].
func (r *Relay) Commit() error {
	if r.line == nil {
		return mq.BackedOut.Because("the connection to the home queue manager has broken")
	}
	p, err := r.askForOurselves(wire.TypeCommit, wire.Call{}, nil, 0)
	if err == nil && p.call.Reason != mq.OK {
		return p.call.Reason.Because("the home queue manager did not commit") // MQ can report a backout as a mere warning
	}
	return commitRefusal(err)
}

// BackOut is part of [txn.Home].
func (r *Relay) BackOut() {
	if r.line == nil {
		return
	}
	if p, err := r.askForOurselves(wire.TypeBackout, wire.Call{}, nil, 0); r.line != nil && (err != nil || p.call.Reason != mq.OK) {
		_ = r.lose(errors.New("it would not back out"), true) // ending the line backs out too
	}
}

// Disconnect says goodbye to home, once the unit of work has been decided.
func (r *Relay) Disconnect() {
	if r.line == nil {
		return
	}
	if _, err := r.askForOurselves(wire.TypeDisconnect, wire.Call{}, nil, 0); err == nil {
		r.line.End()
	}
}

// Notice takes in what home has sent, which may be the end of the line.
func (r *Relay) Notice() error { return r.drain() }

// UnitBegan is part of [txn.Follower].
func (r *Relay) UnitBegan() {}

// UnitEnded forgets the unit's asynchronous puts, since its outcome speaks for them.
func (r *Relay) UnitEnded(bool) { r.asyncInUnit = 0 }

// Stat adds what home says of the asynchronous puts to stat. If it cannot say, they count as failed.
// It reports whether home has answered the client itself, which it does when there is nothing to add.
func (r *Relay) Stat(call *transport.Call, stat *wire.Stat) (answered bool, err error) {
	if err := r.drain(); err != nil {
		return false, err
	}
	if r.line != nil && r.owesStat {
		var theirs wire.Stat
		switch p, err := r.ask(call.First, &call.Data, 0); {
		case err != nil && !isTrouble(err):
			return false, err
		case err != nil:
		case p.failed() || p.ReadAt(wire.CallLength, &theirs) != nil || endsConnection(theirs.Reason):
			_ = r.lose(errors.New("it could not account for the asynchronous puts"), false)
		default:
			r.asyncInUnit, r.asyncOutside, r.owesStat = 0, 0, false
			if r.asyncLost == 0 && stat.Succeeded+stat.Warned+stat.Failed == 0 {
				return true, r.answer(call, p)
			}
			stat.Add(&theirs)
		}
	}
	if r.asyncLost > 0 {
		blank := mq.NameOf("")
		stat.Add(&wire.Stat{Completion: mq.Failed, Reason: mq.CallInterrupted, Failed: r.asyncLost, Queue: blank, QMgr: blank, ResolvedQueue: blank, ResolvedQMgr: blank})
		r.asyncLost = 0
	}
	return false, nil
}
