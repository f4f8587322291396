package txn

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// This file is the XA calls of one connection. The branches are the coordinator's, so any
// connection can finish one.

const (
	// maxTouched bounds the undecided branches that one connection has begun or joined beyond those
	// that may be prepared.
	maxTouched = 1000
	// maxRecovered is how many of the longest XIDs fit in a segment.
	maxRecovered = 200
)

// XA serves a call for a user, and turns it into its reply. After an error the store has failed.
func (w *Work) XA(call *wire.XA, user string) (err error) {
	t, flags, xid := call.Type, call.Flags, call.XID
	call.Type = t.Reply()
	switch {
	case flags&mq.XAAsyncFlag != 0:
		call.Return = mq.XAAsync
	case t == wire.TypeXAOpen:
		w.xaOpen, call.Return = true, mq.XAOK
	case t == wire.TypeXAClose && w.branch == nil:
		w.xaOpen, call.Return = false, mq.XAOK
	case !w.xaOpen || t == wire.TypeXAClose || t == wire.TypeXAComplete:
		call.Return = mq.XAOutOfOrder
	case t == wire.TypeXARecover:
		call.Found, call.Return, err = w.recover(flags, int(call.Count))
	case xid.Format == -1 || xid.Global == "" || max(len(xid.Global), len(xid.Branch)) > wire.MaxXIDPart || flags&^allowedFlags[t] != 0:
		call.Return = mq.XAInvalid
	case t == wire.TypeXAStart && flags&(mq.XAJoin|mq.XAResume) == 0:
		call.Return = w.start(xid, user)
	default:
		call.Return, err = w.onBranch(t, flags, xid, user)
	}
	call.Count = 0
	w.Poll()
	return err
}

var allowedFlags = map[wire.Type]int32{
	wire.TypeXAStart:  mq.XAJoin | mq.XAResume | mq.XANoWait,
	wire.TypeXAEnd:    mq.XASuccess | mq.XASuspend | mq.XAFail,
	wire.TypeXACommit: mq.XAOnePhase | mq.XANoWait,
}

// mayDecide is true of the user who made the branch. One that was made when there were no users is
// anyone's.
func mayDecide(user, maker string) bool { return maker == "" || user == maker }

func (w *Work) onBranch(t wire.Type, flags int32, xid wire.XID, user string) (mq.XACode, error) {
	b, code := w.coordinator.find(xid)
	if b == nil && code == mq.XANoBranch && flags&mq.XAOnePhase == 0 {
		return w.coordinator.decideElsewhere(t, xid, user)
	}
	if b == nil {
		return code, nil
	}
	defer b.unlock()
	switch {
	case !mayDecide(user, b.record.User):
		w.site.Refused(mq.NotAuthorized.Because("user %q may not act on a branch of user %q", user, b.record.User), "call", t.String())
		return mq.XAUnavailable, nil // any other code would make its transaction manager give the branch up
	case t == wire.TypeXAStart:
		return w.rejoin(b, flags), nil
	case t == wire.TypeXAEnd:
		return w.end(b, flags), nil
	case t == wire.TypeXAForget && b.record.Heuristic != 0:
		b.record.Heuristic = 0
		return mq.XAOK, w.coordinator.updateDurably(b)
	case t == wire.TypeXAForget, b.state == active, w.branch != nil && b.home != nil && b.state != stored:
		return mq.XAOutOfOrder, nil
	case b.state == stored && t != wire.TypeXAPrepare && flags&mq.XAOnePhase == 0:
		return w.decide(b, t == wire.TypeXACommit)
	case b.state != stored && t == wire.TypeXARollback:
		w.abort(b)
		return mq.XAOK, nil
	case b.state == ended && t == wire.TypeXAPrepare:
		return w.prepare(b, true)
	case b.state == ended && flags&mq.XAOnePhase != 0:
		return w.commitInOnePhase(b)
	}
	return mq.XAOutOfOrder, nil
}

func (w *Work) mayAssociate() mq.XACode {
	switch {
	case w.branch != nil:
		return mq.XAOutOfOrder
	case w.IsOpen():
		return mq.XAOutside
	}
	return mq.XAOK
}

func (w *Work) start(xid wire.XID, user string) mq.XACode {
	if code := w.mayAssociate(); code != mq.XAOK {
		return code
	}
	if len(w.touched) >= maxTouched+w.site.File().Limits.Prepared {
		return mq.XAError
	}
	b := newBranch(&xid)
	defer b.unlock()
	b.record.User, b.part.unit = user, w.site.Store.Begin()
	if !w.coordinator.add(b) {
		return mq.XADuplicate
	}
	w.associate(b)
	return mq.XAOK
}

func (w *Work) rejoin(b *branch, flags int32) mq.XACode {
	resumes := flags&mq.XAResume != 0
	switch code := w.mayAssociate(); {
	case resumes && flags&mq.XAJoin != 0:
		return mq.XAInvalid
	case code != mq.XAOK:
		return code
	case resumes && (b.state != suspended || b.holder != w), !resumes && b.state != ended:
		return mq.XAOutOfOrder
	case b.part.doomed != nil:
		b.state, b.holder = ended, nil
		return mq.XARolledBack
	}
	w.associate(b)
	return mq.XAOK
}

func (w *Work) associate(b *branch) {
	if w.last != b {
		w.catchUp()
	}
	b.state, b.holder = active, w
	w.branch, w.part, w.last = b, &b.part, nil
	w.watch(b)
	w.Admit()
}

func (w *Work) watch(b *branch) { b.watchers[w], w.touched[b] = struct{}{}, struct{}{} }

// end always ends the association at home, also for a suspension. The next call for home then joins
// that branch again.
func (w *Work) end(b *branch, flags int32) mq.XACode {
	switch {
	case bits.OnesCount32(uint32(flags)) != 1:
		return mq.XAInvalid
	case b.holder != w || b.state == suspended && flags == mq.XASuspend:
		return mq.XAOutOfOrder
	}
	if b.atHome && b.part.doomed == nil {
		if code, err := w.Home.XA(b.home.Place, wire.TypeXAEnd, mq.XASuccess, b.home.XID); code != mq.XAOK {
			b.part.doomed = cmp.Or(b.part.doomed, err, fmt.Errorf("the home queue manager answered xa_end with %d", code))
		}
	} else if b.atHome {
		_, _ = w.Home.XA(b.home.Place, wire.TypeXAEnd, mq.XAFail, b.home.XID) // it is rolled back either way
	}
	b.atHome = false
	if b == w.branch {
		w.branch, w.part, w.last = nil, &w.plain, b
	}
	if b.part.bound {
		b.ahead = cmp.Or(w.behind, b.ahead)
	}
	if b.abandoned {
		b.part.doomed = cmp.Or(b.part.doomed, errors.New("a connection that had worked on the branch broke"))
	}
	b.state, b.holder = ended, nil
	switch {
	case b.part.doomed != nil:
		return mq.XARolledBack
	case flags == mq.XAFail:
		b.part.doomed = errors.New("the application ended its work as failed")
	case flags == mq.XASuspend:
		b.state, b.holder = suspended, w
	}
	return mq.XAOK
}

// EnterHome comes before each call that may join the work at home. In an XA branch, it makes that
// connection part of the gateway's branch there.
func (w *Work) EnterHome() error {
	b := w.branch
	switch {
	case b == nil:
		return nil
	case b.part.doomed != nil: // the call would otherwise be in no branch at all
		return mq.BackedOut.Because("the branch can only be rolled back: %s", b.part.doomed.Error())
	case b.atHome:
		return nil
	}
	home, flags := b.home, int32(mq.XAJoin)
	if home == nil {
		at, err := w.Home.Place()
		if err != nil {
			return err
		}
		home, flags = newHomeBranch(at, w.site.Store.ID()), 0
	}
	if code, err := w.Home.XA(home.Place, wire.TypeXAStart, flags, home.XID); code != mq.XAOK {
		err = cmp.Or(err, fmt.Errorf("it answered xa_start with %d", code))
		if b.home != nil {
			w.Doom(err)
		}
		return mq.ResourceProblem.Because("the home queue manager cannot take part in the branch: %s", err.Error())
	}
	b.home, b.atHome = home, true
	w.Join(branchAtHome)
	return nil
}

// abort rolls back a branch that is not stored.
func (w *Work) abort(b *branch) {
	b.part.unit.Backout()
	told := b.home == nil
	if !told && !w.closed {
		_, err := w.Home.XA(b.home.Place, wire.TypeXARollback, 0, b.home.XID)
		told = err == nil
	}
	if !told {
		select {
		case w.coordinator.toRollBack <- b.home: // another connection to home may hold it
		default:
		}
	}
	b.announce(rolledBack)
	w.coordinator.remove(b)
}

func (w *Work) abortBecause(b *branch, cause error, code mq.XACode) (mq.XACode, error) {
	w.site.Refused(mq.BackedOut.Because("an XA branch was rolled back: %s", cause.Error()))
	w.abort(b)
	return code, nil
}

// awaitAhead dooms a branch that would overtake a span in doubt.
func (w *Work) awaitAhead(b *branch) {
	if b.ahead != nil && b.part.doomed == nil && !w.awaitSettled(b.ahead) {
		b.part.doomed = errors.New("an earlier unit of work of its connection is still in doubt at the home queue manager")
	}
}

// prepare votes yes only if both sides do. Home's XID is stored before home prepares, so no crash
// can leave a branch there that we do not know. listed is false for the first half of a one-phase
// commit, which xa_recover must not show.
func (w *Work) prepare(b *branch, listed bool) (mq.XACode, error) {
	c, r := w.coordinator, &b.record
	w.awaitAhead(b)
	if b.part.doomed != nil {
		return w.abortBecause(b, b.part.doomed, mq.XARolledBack)
	}
	if b.part.kinds == 0 {
		b.announce(committed)
		c.remove(b)
		return mq.XAReadOnly, nil
	}
	r.Home = b.home
	if listed {
		r.XID = b.xid
	}
	if err := c.list(b); err != nil {
		return mq.XAUnavailable, err
	}
	err := c.store(b, b.part.unit)
	if mq.ReasonOf(err) != mq.OK {
		return w.abortBecause(b, err, mq.XARolledBackOther)
	}
	if err != nil {
		return mq.XAUnavailable, err
	}
	w.watch(b)
	if r.Home == nil {
		return mq.XAOK, nil
	}
	switch code, err := w.Home.XA(r.Home.Place, wire.TypeXAPrepare, 0, r.Home.XID); {
	case code == mq.XAOK:
		b.untold = true
		return mq.XAOK, nil
	case code == mq.XAReadOnly && b.part.kinds&Here != 0:
		r.Home = nil
		return mq.XAOK, nil
	case code == mq.XAReadOnly:
		r.Home = nil
		return mq.XAReadOnly, c.decide(b, true, nil)
	default: // home may have prepared all the same, so it is told until it has heard
		w.site.Refused(mq.BackedOut.Because("the home queue manager did not prepare an XA branch: %v", cmp.Or[any](err, code)))
		return mq.XARolledBack, c.decide(b, false, nil)
	}
}

// decide stores the decision before it confirms it. Home is told now if it can be, and otherwise by
// the coordinator.
func (w *Work) decide(b *branch, commit bool) (mq.XACode, error) {
	c, r := w.coordinator, &b.record
	if r.Decision == "" {
		err := c.propose(b, commit, 0)
		if err == nil && w.branch == nil { // otherwise the connection to home may be in that other branch
			err = c.tellHome(b, w.Home.XA)
		}
		if err != nil {
			return mq.XAUnavailable, err
		}
	}
	if r.Heuristic == 0 && r.Decision != decisionOf(commit) {
		return mq.XAOutOfOrder, nil
	}
	return r.Heuristic, nil
}

// commitInOnePhase is two phases inside if home has a part, so that the outcome is always known.
func (w *Work) commitInOnePhase(b *branch) (mq.XACode, error) {
	w.awaitAhead(b)
	if b.home != nil || b.part.doomed != nil {
		switch code, err := w.prepare(b, false); {
		case code == mq.XAReadOnly:
			return mq.XAOK, err
		case code != mq.XAOK || err != nil:
			return code, err
		}
		return w.decide(b, true)
	}
	err := mqi.StoreRefusal(b.part.unit.Commit())
	if mq.ReasonOf(err) != mq.OK {
		return w.abortBecause(b, err, mq.XARolledBackOther)
	}
	if err != nil {
		return mq.XAUnavailable, err
	}
	b.part.count()
	b.announce(committed)
	w.coordinator.remove(b)
	return mq.XAOK, nil
}

// recover answers from the gateway's records alone, so it works with home down.
func (w *Work) recover(flags int32, room int) (_ []wire.XID, _ mq.XACode, err error) {
	switch {
	case room < 0 || flags&^(mq.XAStartScan|mq.XAEndScan) != 0:
		return nil, mq.XAInvalid, nil
	case flags&mq.XAStartScan == 0:
	case w.coordinator.isUnsure(): // a transaction manager may take a branch that is not listed for finished
		return nil, mq.XAUnavailable, nil
	default:
		if w.scan, err = w.coordinator.undecided(); err != nil {
			return nil, mq.XAUnavailable, err
		}
	}
	n := min(room, len(w.scan), maxRecovered)
	found := w.scan[:n]
	w.scan = w.scan[n:]
	if flags&mq.XAEndScan != 0 {
		w.scan = nil
	}
	return found, mq.XACode(n), nil
}

// Close rolls back what the connection has worked on and is not prepared. Its connection to home
// has ended already.
func (w *Work) Close() {
	w.closed = true
	w.branch, w.part = nil, &w.plain
	for b := range w.touched {
		b.lock()
		delete(b.watchers, w)
		switch {
		case b.state == active && b.holder != w:
			b.abandoned = true
		case b.state < stored:
			w.abort(b)
		}
		b.unlock()
	}
	clear(w.touched)
	w.BackOut()
	w.closed, w.xaOpen, w.behind = false, false, nil
	w.barrier = 0
}
