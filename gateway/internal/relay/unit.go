package relay

import (
	"errors"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Unit is the part at home of the conversation's unit of work. It is a [txn.Home].
type Unit struct {
	conn *Connection
	work *txn.Work
}

// Joins is part of [txn.Home]. On z/OS joining is the default, and an application that came from there
// relies on that for every queue.
func (u *Unit) Joins(options int32) bool {
	const syncpoint, noSyncpoint = mq.PutSyncpoint, mq.PutNoSyncpoint // the same bits for a get
	terms := u.conn.home.Terms()
	onZOS := u.conn.line != nil && u.conn.line.Platform == mq.PlatformZOS || terms != nil && terms.Platform == mq.PlatformZOS
	return options&syncpoint != 0 || onZOS && options&noSyncpoint == 0
}

// getJoins reports whether a get may become part of the unit of work.
func (u *Unit) getJoins(options int32) bool {
	return options&(mq.GetBrowse|mq.GetUnlock) == 0 && (u.Joins(options) || options&mq.GetSyncpointIfPersistent != 0)
}

// getLasts reports whether a get may remove a message for good.
func (u *Unit) getLasts(options int32) bool {
	return options&mq.GetBrowse == 0 && (!u.Joins(options) || options&mq.GetSyncpointIfPersistent != 0)
}

// admit lets a call into the unit of work, on the present line if there is one.
// That can take a call at home, and with it lose the line.
func (u *Unit) admit(kind txn.Kind) error {
	line := u.conn.line
	if err := u.work.Check(kind); err != nil {
		return err
	}
	if err := u.work.EnterHome(); err != nil {
		return err
	}
	if line != nil && u.conn.line != line {
		return beforeTheCall(&trouble{cause: errBroken})
	}
	return nil
}

// admitGet checks a get, once its handle is open.
func (u *Unit) admitGet(h *handle, options int32) error {
	if u.getJoins(options) {
		if err := u.admit(txn.GetsAtHome); err != nil {
			return err
		}
	}
	return u.checkGroup(h, options&mq.GetLogicalOrder != 0 && options&mq.GetBrowseFirst == 0)
}

// took records a put or a get that has happened. h may be nil.
func (u *Unit) took(h *handle, d *mq.Descriptor, logical, joins bool, kind txn.Kind) {
	if joins {
		u.work.Join(kind)
	}
	if h == nil || !logical {
		return
	}
	if joins {
		u.work.Follow(&h.group)
	}
	h.group.begunOn = u.conn.line
	if mqi.EndsGroup(d) {
		h.group.begunOn = nil
	}
}

// got records a message that is on its way to the client.
func (u *Unit) got(h *handle, d *mq.Descriptor, options int32, warning mq.Reason) {
	if warning == mq.TruncatedMsgFailed {
		return
	}
	joins := u.getJoins(options) && (options&mq.GetSyncpointIfPersistent == 0 || d.Persistence != mq.NotPersistent)
	u.took(h, d, options&mq.GetLogicalOrder != 0, joins, txn.GetsAtHome)
	if options&mq.GetBrowse == 0 {
		h.context = new(*d)
	}
}

// groupState is where a handle that works in logical order stands. Home forgets that with the line.
type groupState struct{ begunOn, before *line }

func (g *groupState) UnitBegan() { g.before = g.begunOn }

func (g *groupState) UnitEnded(committed bool) {
	if !committed {
		g.begunOn = g.before
	}
}

// checkGroup fails once after a break in the middle of a group, which home would otherwise go on with
// as a new one.
func (u *Unit) checkGroup(h *handle, logical bool) error {
	if h == nil || !logical || h.group.begunOn == nil || h.group.begunOn == u.conn.line {
		return nil
	}
	h.group = groupState{}
	return mq.IncompleteGroup.Because("the connection to the home queue manager broke in the middle of a group")
}

// Decide carries an MQCMIT, an MQBACK or an MQDISC for a unit that has no work in the gateway.
// It reports false, having done nothing, if there is no line or the unit cannot be left to home.
func (u *Unit) Decide(call *transport.Call) (decided bool, err error) {
	if err := u.conn.Drain(); err != nil || u.conn.line == nil || !u.work.IsHomesAlone() {
		return err != nil, err
	}
	p, err := u.conn.ask(call.First, &call.Data, 0)
	t, atStake := call.First.Type, u.work.Has(txn.AtHome) // a listener's message may have joined meanwhile
	u.work.End(t != wire.TypeBackout && err == nil && p.call.Reason == mq.OK)
	switch {
	case err == nil:
		if t == wire.TypeDisconnect {
			u.conn.line.End()
			u.conn.hangUp()
		}
		return true, u.conn.answer(call, p)
	case !isTrouble(err):
		return true, err
	case !atStake || t == wire.TypeBackout:
		return true, nil // a lost line backs out
	}
	return true, commitRefusal(err)
}

// Commit is part of [txn.Home].
func (u *Unit) Commit() error {
	if u.conn.line == nil {
		return mq.BackedOut.Because("%w", errBroken)
	}
	p, err := u.conn.askForOurselves(wire.TypeCommit, wire.Call{}, nil, 0)
	if err == nil && p.call.Reason != mq.OK {
		return p.call.Reason.Because("the home queue manager did not commit") // MQ can report a backout as a mere warning
	}
	return commitRefusal(err)
}

// BackOut is part of [txn.Home].
func (u *Unit) BackOut() {
	if u.conn.line == nil {
		return
	}
	p, err := u.conn.askForOurselves(wire.TypeBackout, wire.Call{}, nil, 0)
	if u.conn.line != nil && (err != nil || p.call.Reason != mq.OK) {
		_ = u.conn.lose(errors.New("it would not back out"), true) // ending the line backs out too
	}
}
