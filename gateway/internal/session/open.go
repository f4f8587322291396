package session

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/local"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/relay"
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/convert"
	"github.com/zmqdr/zmqdr/internal/mq/selector"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/routing"
)

// policyQueue is opened by older JMS clients to look for Advanced Message Security, which the gateway has not.
const policyQueue = "SYSTEM.PROTECTION.POLICY.QUEUE"

// owner is who serves a name.
type owner int

const (
	byGateway owner = iota // its queue manager object
	byRouted
	byLocal
	byModel
	byHome
	byHomeWhileDefined // a routed queue that yields to home
)

// resolve finds the owner of the object that a call names. options are an open's.
func (s *Session) resolve(call *transport.Call, object *wire.Object, options int32) (*mqi.Object, owner, error) {
	table := s.site.Table()
	o := &mqi.Object{Name: object.Name.String(), QMgr: object.QMgr.String(), Options: options, Table: table}
	if call.Object = o.Name; o.QMgr == s.site.QMgr {
		o.QMgr = ""
	}
	o.Resolved = routing.Resolved{Name: o.Name, Attributes: conf.Attributes{Put: true}}
	hasHome, here := table.File.Home != nil, o.QMgr == ""
	switch {
	case object.Type == mq.ObjectQMgr:
		return o, byGateway, nil
	case object.Type != mq.ObjectQueue || object.Records != 0:
		return o, byHome, s.checkOtherObject(call, object, hasHome)
	case o.Name == policyQueue:
		return o, 0, mq.UnknownObjectName
	}
	o.Granted = o.Name
	if err := s.rights().Open(o.Name, options); err != nil {
		return o, 0, err
	}
	switch o.Resolved = table.Resolve(o.Name, o.QMgr); {
	case o.Resolved.Remote != nil && !s.shared.Home.Active(o.Resolved.Remote):
		return o, byHomeWhileDefined, nil
	case o.Resolved.Remote != nil:
		return o, byRouted, nil
	case o.Resolved.Local != nil, here && s.shared.Locals.IsTemporary(o.Name):
		return o, byLocal, nil
	case here && local.Model(table.File, o.Name) != nil:
		return o, byModel, nil
	case here && table.File.Xmitqs[o.Name] != nil:
		return o, 0, mq.XmitQUsageError.Because("it is a transmission queue; open a routed queue, or use zmqdr browse")
	case hasHome:
		return o, byHome, nil
	case !here:
		return o, 0, mq.UnknownRemoteQMgr.Because("no route or transmission queue leads to %q", o.QMgr)
	}
	return o, 0, mq.UnknownObjectName.Because("the routing file does not define it; names are case-sensitive")
}

// checkOtherObject lets what is not one queue go home, unless it is a distribution list with a name of the gateway's in it.
func (s *Session) checkOtherObject(call *transport.Call, object *wire.Object, hasHome bool) error {
	switch {
	case !hasHome && object.Type == mq.ObjectTopic:
		return errNoTopics
	case !hasHome && object.Type != mq.ObjectQueue:
		return mq.ObjectTypeError.Because("object type %d is not a queue or the queue manager", object.Type)
	case object.Type != mq.ObjectQueue:
		return nil
	}
	_, at, _ := call.First.Object()
	names, err := call.First.Listed(object, at)
	if !hasHome || err != nil || slices.ContainsFunc(names, func(n [2]mq.Name) bool {
		def := s.site.Table().Resolve(n[0].String(), n[1].String())
		return def.Remote != nil || def.Local != nil || def.Name != n[0].String() || n[1].String() == s.site.QMgr
	}) {
		return mq.FunctionNotSupported.Because("a distribution list can hold only queues at the home queue manager")
	}
	return nil
}

var errNoTopics = mq.FunctionNotSupported.Because("the gateway has no publish/subscribe without a home queue manager")

// serve has the owner of an object serve a call: carry at home, or else own here.
func (s *Session) serve(call *transport.Call, object *wire.Object, options int32, carry func(*mqi.Object, relay.Target) error, own func(owned) error) error {
	o, by, err := s.resolve(call, object, options)
	if err != nil {
		return err
	}
	if by == byHome || by == byHomeWhileDefined {
		home, _ := s.shared.Home.Name()
		to, checked := relay.Target{Name: o.Resolved.Name, QMgr: o.QMgr}, *object
		checked.QMgr = mq.NameOf(to.QMgr)
		if err := s.rights().OpenAtHome(&checked, options, home); err != nil {
			return err
		} else if by == byHome {
			return carry(o, to)
		}
		if err := s.relay.WhileDefined(call, to, func() error { return carry(o, to) }); !errors.Is(err, relay.ErrNotAtHome) {
			return err
		}
		s.shared.Home.Learn(o.Resolved.Remote.Name, false)
		by = byRouted
	}
	h, err := s.openOwn(call, o, by, object)
	if err != nil {
		return err
	}
	return own(h)
}

func (s *Session) openOwn(call *transport.Call, o *mqi.Object, by owner, object *wire.Object) (owned, error) {
	wanted, err := s.selectorOf(call, object)
	if err = cmp.Or(mqi.CheckOpen(object, o.Options), err); err != nil {
		return nil, err
	}
	switch by {
	case byGateway:
		return &queueManager{session: s, object: o, open: call.First}, nil
	case byRouted:
		return s.shared.Router.Open(s.client.Context(), o, s.work, s.client.Application, call.First.Type == wire.TypePut1)
	case byModel:
		if err := s.shared.Locals.Create(o, local.Model(o.Table.File, o.Name), object.DynamicName.String()); err != nil {
			return nil, err
		}
		object.Name, object.QMgr = mq.NameOf(o.Name), mq.NameOf(s.site.QMgr)
	}
	return s.reader.Open(o, wanted)
}

// selectorOf returns nil if the open has none.
func (s *Session) selectorOf(call *transport.Call, object *wire.Object) (*selector.Selector, error) {
	if !object.HasSelector() {
		return nil, nil
	}
	_, at, _ := call.First.Object()
	text, ccsid := call.First.Selector(object, at)
	source := convert.Text(text, cmp.Or(ccsid, s.putter.CCSID))
	if text != nil && strings.TrimSpace(source) == "" {
		return nil, nil
	}
	wanted, err := selector.Parse(source)
	if err != nil {
		return nil, mq.SelectorSyntaxError.Because("%w", err)
	}
	return wanted, nil
}

func (s *Session) open(call *transport.Call) error {
	var request wire.Open
	if err := call.Decode(&request, mq.UnexpectedError); err != nil {
		return err
	}
	defaults, err := s.openHandle(call, &request.Object, request.Options)
	request.Answer(defaults)
	return err
}

// openHandle opens an object for the application, and fills in what the reply says of it.
func (s *Session) openHandle(call *transport.Call, object *wire.Object, options int32) (wire.Defaults, error) {
	defaults := wire.Defaults{Persistence: -1, PutResponse: -1, ReadAhead: -1, PropertyControl: -1}
	if err := s.checkRoomForHandle(); err != nil {
		return defaults, err
	}
	carry := func(o *mqi.Object, to relay.Target) error {
		name := o.Name
		if object.Type != mq.ObjectQueue {
			name = ""
		}
		s.noteOpenAtHome(name, options)
		return s.relay.Open(call, name, to)
	}
	err := s.serve(call, object, options, carry, func(h owned) error {
		if object.Type == mq.ObjectQueue {
			const synchronous, readAheadDisabled = 1, 2
			defaults = wire.Defaults{Persistence: h.Object().Persistence(), PutResponse: synchronous, ReadAhead: readAheadDisabled}
		}
		to := h.Destination()
		object.Known, object.ResolvedType, object.ResolvedQueue, object.ResolvedQMgr = 1, object.Type, mq.NameOf(to.Queue), mq.NameOf(to.QMgr)
		call.Handle = s.add(h)
		return nil
	})
	return defaults, err
}

func (s *Session) checkRoomForHandle() error {
	if limit := s.site.File().Limits.Handles; len(s.handles)+s.relay.Len() >= limit {
		return mq.HandleNotAvailable.Because("the connection has limits.handles open, %d; close some", limit)
	}
	return nil
}

func (s *Session) add(h owned) int32 {
	o := h.Object()
	for o.ID == 0 || s.handles[o.ID] != nil {
		s.lastHandle = (s.lastHandle + 1) % relay.FirstOwnHandle
		o.ID = relay.FirstOwnHandle + s.lastHandle
	}
	s.handlesMu.Lock()
	defer s.handlesMu.Unlock()
	s.handles[o.ID] = h
	return o.ID
}

func (s *Session) subscribe(call *transport.Call) error {
	if s.site.File().Home == nil {
		return errNoTopics
	} else if s.handles[call.Handle] != nil {
		return mq.FunctionNotSupported.Because("home cannot send publications to one of the gateway's own queues")
	}
	if err := cmp.Or(s.rights().Unchecked("a subscription"), s.checkRoomForHandle()); err != nil {
		return err
	}
	return s.relay.Subscribe(call)
}

func (s *Session) close(call *transport.Call) error {
	if s.isAtHome(call) {
		return s.relay.CloseHandle(call)
	}
	if s.revoked[call.Handle] != nil {
		delete(s.revoked, call.Handle)
		call.Handle = -1
		return nil
	}
	h, err := s.handle(call.Handle)
	if err == nil {
		call.Warning, call.Handle = h.Object().Writing.Unfinished(), -1
		s.closeHandle(h)
	}
	return err
}

func (s *Session) closeHandle(h owned) {
	s.handlesMu.Lock()
	delete(s.handles, h.Object().ID)
	s.handlesMu.Unlock()
	h.Close()
}
