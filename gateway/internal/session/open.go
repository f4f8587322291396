package session

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/home"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/relay"
	"github.com/zmqdr/zmqdr/gateway/internal/resolve"
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/convert"
	"github.com/zmqdr/zmqdr/internal/mq/selector"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/routing"
)

// resolve finds the object that a call names, and who serves it. options are an open's.
// The queue manager object is the gateway's own, and has no kind.
func (s *Session) resolve(call *transport.Call, object *wire.Object, options int32) (*mqi.Object, resolve.Queue, error) {
	table := s.site.Table()
	o := &mqi.Object{Name: object.Name.String(), Options: options, Request: call.First, Table: table}
	call.Object = o.Name
	q, unknown := s.shared.Names.Find(table, o.Name, object.QMgr.String())
	o.QMgr = q.QMgr
	o.Resolved = routing.Resolved{Name: o.Name, Attributes: conf.Attributes{Put: true}}
	hasHome := table.File.Home != nil
	switch {
	case object.Type == mq.ObjectQMgr:
		return o, resolve.Queue{}, nil
	case object.Type != mq.ObjectQueue || object.Records != 0:
		return o, resolve.Queue{Kind: resolve.Home}, s.checkOtherObject(call, object, hasHome)
	case o.Name == mq.PolicyQueue && hasHome && s.openedOwn:
		// A client at level 12 follows each open with a look for a policy. After an open of one of the
		// gateway's own queues, that must not need home unless home has policies, or may have and is up.
		_, problem := s.shared.Home.Name()
		known := s.shared.Home.Policies()
		if known == home.NoPolicyQueue {
			return o, q, mq.UnknownObjectName
		}
		if options&mq.OpenOutput == 0 && (known == home.NoPolicies || known == "" && problem != "") {
			o.Resolved.Local, o.QMgr = &conf.LocalQueue{Get: true}, "" // an empty one
			return o, resolve.Queue{Kind: resolve.Local}, nil
		}
	}
	o.Granted, o.Resolved = o.Name, q.Resolved
	if err := s.access.rights().Open(o.Name, options); err != nil {
		return o, q, err
	}
	return o, q, unknown
}

// checkOtherObject lets what is not one queue go home, unless it is a distribution list with a name of
// the gateway's in it.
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
		q, _ := s.shared.Names.Find(s.site.Table(), n[0].String(), n[1].String())
		return q.Kind != resolve.Home || q.Name != n[0].String() || q.QMgr != n[1].String()
	}) {
		return mq.FunctionNotSupported.Because("a distribution list can hold only queues at the home queue manager")
	}
	return nil
}

var errNoTopics = mq.FunctionNotSupported.Because("the gateway has no publish/subscribe without a home queue manager")

// serve has the owner of an object serve a call: carry at home, or else own here.
func (s *Session) serve(call *transport.Call, object *wire.Object, options int32, carry func(*mqi.Object, relay.Target) error, own func(owned) error) error {
	o, q, err := s.resolve(call, object, options)
	if err != nil {
		return err
	}
	if o.Name != mq.PolicyQueue {
		s.openedOwn = !q.Kind.IsAtHome()
	}
	if q.Kind.IsAtHome() {
		to := relay.Target{Name: o.Resolved.Name, QMgr: o.QMgr}
		if err := s.access.checkOpenAtHome(object, o); err != nil {
			return err
		}
		if q.Kind == resolve.Home {
			return carry(o, to)
		}
		if err := s.relay.Handles.WhileDefined(call, to, func() error { return carry(o, to) }); !errors.Is(err, relay.ErrNotAtHome) {
			return err
		}
		s.shared.Home.Learn(o.Resolved.Remote.Name, false)
		q.Kind = resolve.Routed
		s.openedOwn = true
	}
	h, err := s.openOwn(call, o, &q, object)
	if err != nil {
		return err
	}
	return own(h)
}

func (s *Session) openOwn(call *transport.Call, o *mqi.Object, q *resolve.Queue, object *wire.Object) (owned, error) {
	if err := mqi.CheckOpen(object, o.Options); err != nil {
		return nil, err
	}
	wanted, err := s.selectorOf(call, object)
	if err != nil {
		return nil, err
	}
	if o.Options&mq.OpenOutput != 0 && (s.shared.Home.Protects(o.Name) || s.shared.Home.Protects(o.Resolved.Name)) {
		return nil, mq.SecurityError.Because("home has a policy of Advanced Message Security for it, and the gateway can neither sign nor encrypt; take the name out of the routing file")
	}
	switch {
	case object.Type == mq.ObjectQMgr:
		return &queueManager{session: s, object: o}, nil
	case q.Kind.IsRouted():
		single := call.First.Type == wire.TypePut1
		h, err := s.shared.Router.Open(s.client.Context(), o, s.work, s.client.Application, single)
		if err == nil && !single && q.Kind == resolve.Draining {
			s.recalls.ask(h) // it is routed only until the keyed messages have gone
		}
		return h, err
	case q.Kind == resolve.Model:
		if err := s.shared.Locals.Create(o, q.Model, object.DynamicName.String()); err != nil {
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
	source := convert.Text(text, cmp.Or(ccsid, s.puts.putter.CCSID))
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
		s.access.noteOpenAtHome(name, options, s.relay.Handles)
		return s.relay.Handles.Open(call, name, to)
	}
	err := s.serve(call, object, options, carry, func(h owned) error {
		if object.Type == mq.ObjectQueue {
			const synchronous, readAheadDisabled = 1, 2
			defaults = wire.Defaults{Persistence: h.Object().Persistence(), PutResponse: synchronous, ReadAhead: readAheadDisabled}
		}
		to := h.Destination()
		object.Known, object.ResolvedType, object.ResolvedQueue, object.ResolvedQMgr = 1, object.Type, mq.NameOf(to.Queue), mq.NameOf(to.QMgr)
		call.Handle = s.handles.add(h, s.relay.Handles)
		return nil
	})
	return defaults, err
}

func (s *Session) checkRoomForHandle() error {
	if limit := s.site.File().Limits.Handles; len(s.handles.byID)+s.relay.Handles.Len() >= limit {
		return mq.HandleNotAvailable.Because("the connection has limits.handles open, %d; close some", limit)
	}
	return nil
}

func (s *Session) subscribe(call *transport.Call) error {
	if s.site.File().Home == nil {
		return errNoTopics
	}
	if s.handles.byID[call.Handle] != nil {
		return mq.FunctionNotSupported.Because("home cannot send publications to one of the gateway's own queues")
	}
	if err := s.access.rights().Unchecked("a subscription"); err != nil {
		return err
	}
	if err := s.checkRoomForHandle(); err != nil {
		return err
	}
	return s.relay.Handles.Subscribe(call)
}

func (s *Session) close(call *transport.Call) error {
	if s.isAtHome(call) {
		return s.relay.Handles.Close(call)
	}
	if s.handles.revoked[call.Handle] != nil {
		delete(s.handles.revoked, call.Handle)
		call.Handle = -1
		return nil
	}
	h, err := s.handle(call.Handle)
	if err == nil {
		call.Warning = h.Object().Writing.Unfinished()
		call.Handle = -1
		s.handles.close(h)
	}
	return err
}
