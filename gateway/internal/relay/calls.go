package relay

import (
	"bytes"
	"errors"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// carry makes a call at home, with h's number there if h is not nil, and returns the answer.
func (r *Relay) carry(call *transport.Call, h *handle, first wire.Segment, extra time.Duration) (reply, error) {
	if err := r.prepare(h, &first); err != nil {
		return reply{}, err
	}
	return r.ask(first, &call.Data, extra)
}

func (r *Relay) prepare(h *handle, first *wire.Segment) error {
	if h == nil {
		return r.reach()
	}
	err := r.reachHandle(h)
	if err == nil && first != nil {
		first.SetIntAt(wire.HandlePlace, h.atHome)
	}
	return err
}

// Call carries one that needs no more than its handle translated: MQINQ, MQSET, MQSUBRQ, or one that the gateway does not know.
func (r *Relay) Call(call *transport.Call, id int32) error {
	t := call.First.Type
	if t == wire.TypeSPI { // for all we know, it takes part in the unit of work
		if err := r.admit(txn.PutsAtHome); err != nil {
			return err
		}
	}
	p, err := r.carry(call, r.handles[id], call.First, 0)
	if err == nil {
		if t == wire.TypeSPI {
			r.join(txn.PutsAtHome)
		}
		err = r.answer(call, p)
	}
	return refusal(err, t != wire.TypeInquire)
}

// Interrupt carries the call that ends another conversation's waiting get, which home knows by id.
// If home is out of reach, that get has ended anyway.
func (r *Relay) Interrupt(call *transport.Call, id mq.ID) error {
	var interruption wire.Interruption
	first := wire.Segment{Header: call.First.Header, Body: bytes.Clone(call.First.Body)}
	if first.ReadAt(wire.SPIContentPlace, &interruption) == nil {
		interruption.Connection = id
		first.WriteAt(wire.SPIContentPlace, &interruption)
	}
	if _, err := r.carry(call, nil, first, 0); mq.ReasonOf(refusal(err, false)) == mq.OK {
		return err
	}
	return nil
}

// Joins reports whether a put or a get with these options is part of the unit of work. On z/OS that is the default.
func (r *Relay) Joins(options int32) bool {
	const syncpoint, noSyncpoint = mq.PutSyncpoint, mq.PutNoSyncpoint // the same bits for a get
	terms := r.home.Terms()
	onZOS := r.line != nil && r.line.Platform == mq.PlatformZOS || terms != nil && terms.Platform == mq.PlatformZOS
	return options&syncpoint != 0 || onZOS && options&noSyncpoint == 0
}

// admit lets a call into the unit of work. That can take a call at home, and with it lose the line.
func (r *Relay) admit(kind txn.Kind) error {
	if err := r.work.Check(kind); err != nil {
		return err
	}
	return r.work.EnterHome()
}

// prepareToJoin readies the line and the handle for a put or a get, and lets it into the unit of work. first may be nil.
func (r *Relay) prepareToJoin(h *handle, first *wire.Segment, joins bool, kind txn.Kind) error {
	if err := r.prepare(h, first); err != nil || !joins {
		return err
	}
	line := r.line
	if err := r.admit(kind); err != nil {
		return err
	} else if r.line != line {
		return beforeTheCall(&trouble{cause: errors.New("the connection broke")})
	}
	return nil
}

func (r *Relay) join(kind txn.Kind) {
	r.work.Join(kind)
	r.work.Follow(r)
}

// Put carries a call for which [wire.Segment.IsPut] is true. to is an MQPUT1's queue.
func (r *Relay) Put(call *transport.Call, to Target) error {
	first, h, undo := call.First, r.handles[call.Handle], func(*reply) {}
	if first.Type == wire.TypePut1 {
		h, undo = nil, retarget(&first, to)
	}
	put, at, _ := first.Put() // the caller has read it
	options := put.Options.Options
	if err := r.preparePut(h, &first, &put, at); err != nil {
		return refusal(err, false)
	}
	var p reply
	var err error
	async, joins := options&mq.PutAsyncResponse != 0, r.Joins(options)
	if async {
		err = r.sendCall(first, &call.Data)
	} else {
		p, err = r.ask(first, &call.Data, 0)
	}
	if err != nil {
		return refusal(err, !joins)
	}
	if !p.failed() {
		r.took(h, &put.Descriptor, options&mq.PutLogicalOrder != 0, joins, txn.PutsAtHome)
	}
	switch r.owesStat = r.owesStat || async; {
	case async && joins:
		r.asyncInUnit++
	case async:
		r.asyncOutside++
	default:
		undo(&p)
		return refusal(r.answer(call, p), !joins)
	}
	return nil
}

// preparePut checks a put, and rewrites what names the gateway or one of its handles.
func (r *Relay) preparePut(h *handle, first *wire.Segment, put *wire.Put, at wire.Place) error {
	before, options := *put, put.Options.Options
	if err := r.prepareToJoin(h, first, r.Joins(options), txn.PutsAtHome); err != nil {
		return err
	}
	if options&(mq.PutPassIdentity|mq.PutPassAll) != 0 {
		from := r.handles[put.Options.Context]
		if from == nil || !r.isOpen(from) {
			return mq.ContextHandleError.Because("the context handle is not open at the home queue manager")
		}
		put.Options.Context = from.atHome
	}
	if put.Descriptor.ReplyToQMgr.String() == r.home.site.QMgr {
		put.Descriptor.ReplyToQMgr = mq.NameOf("")
	}
	if *put != before {
		first.WriteAt(at, put)
	}
	if limit := r.line.Agreed.MaxMessage; first.Type != wire.TypeSPI && put.Length > limit {
		return mq.DataLengthError.Because("%d bytes are more than the MAXMSGL of the channel to home, %d", put.Length, limit)
	}
	return r.checkGroup(h, options&mq.PutLogicalOrder != 0)
}

// took records a put or a get that has happened. h may be nil.
func (r *Relay) took(h *handle, d *mq.Descriptor, logical, joins bool, kind txn.Kind) {
	if joins {
		r.join(kind)
	}
	if h == nil || !logical {
		return
	}
	if joins {
		r.work.Follow(&h.group)
	}
	if h.group.begunOn = r.line; mqi.EndsGroup(d) {
		h.group.begunOn = nil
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

// checkGroup fails once after a break in the middle of a group, which home would otherwise go on with as a new one.
func (r *Relay) checkGroup(h *handle, logical bool) error {
	if h == nil || !logical || h.group.begunOn == nil || h.group.begunOn == r.line {
		return nil
	}
	h.group = groupState{}
	return mq.IncompleteGroup.Because("the connection to the home queue manager broke in the middle of a group")
}

// getJoins reports whether a get may become part of the unit of work.
func (r *Relay) getJoins(options int32) bool {
	return options&(mq.GetBrowse|mq.GetUnlock) == 0 && (r.Joins(options) || options&mq.GetSyncpointIfPersistent != 0)
}

// getLasts reports whether a get may remove a message for good.
func (r *Relay) getLasts(options int32) bool {
	return options&mq.GetBrowse == 0 && (!r.Joins(options) || options&mq.GetSyncpointIfPersistent != 0)
}

func (r *Relay) prepareGet(h *handle, first *wire.Segment, options int32) error {
	if err := r.prepareToJoin(h, first, r.getJoins(options), txn.GetsAtHome); err != nil {
		return refusal(err, false)
	}
	return r.checkGroup(h, options&mq.GetLogicalOrder != 0 && options&mq.GetBrowseFirst == 0)
}

// got records a message that is on its way to the client.
func (r *Relay) got(h *handle, d *mq.Descriptor, options int32, warning mq.Reason) {
	if warning == mq.TruncatedMsgFailed {
		return
	}
	joins := r.getJoins(options) && (options&mq.GetSyncpointIfPersistent == 0 || d.Persistence != mq.NotPersistent)
	if r.took(h, d, options&mq.GetLogicalOrder != 0, joins, txn.GetsAtHome); options&mq.GetBrowse == 0 {
		h.context = new(*d)
	}
}

// Get carries an MQGET, which does its waiting at home.
func (r *Relay) Get(call *transport.Call) error {
	var get wire.Get
	if err := call.First.ReadAt(wire.CallLength, &get); err != nil {
		return mq.MDError.Because("%w", err)
	}
	h, first, options, patience := r.handles[call.Handle], call.First, get.Options.Options, time.Duration(0)
	if options&mq.GetWait != 0 {
		if patience = time.Duration(get.Options.Wait) * time.Millisecond; patience < 0 {
			patience = forever
		}
	}
	if err := r.prepareGet(h, &first, options); err != nil {
		return err
	}
	p, err := r.ask(first, &call.Data, patience)
	if err == nil {
		err = r.answer(call, p)
	}
	if err == nil && !p.failed() && p.ReadAt(wire.CallLength, &get) == nil {
		r.got(h, &get.Descriptor, options, p.call.Reason)
	}
	return refusal(err, r.getLasts(options))
}
