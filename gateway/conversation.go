package gateway

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// inboxSize lets a socket's reader run ahead of one conversation. Past it, that socket alone waits.
const inboxSize = 16

// conversation is one MQCONN. One goroutine at a time touches it, but for what is atomic or under shown.
type conversation struct {
	*socket
	inbox     chan wire.Segment // closed by the socket's reader
	interrupt chan mq.Reason
	userID    atomic.Pointer[wire.UserID]
	activity  atomic.Int32

	// The reader has sent so many segments to the inbox, and the goroutine has received so many.
	// While restingAfter equals sent, the goroutine is idle and the reader may act in its place.
	sent, received int64
	restingAfter   atomic.Int64

	login login
	identity
	work          work
	async         wire.Stat
	unheard       atomic.Bool // it puts with no answer and no commit, so moving it could drop a put unseen
	waits         []*wait
	delivered     int32
	lastBeat      time.Time
	atHome        homeConnection
	askedHomeName bool
	request       request

	shown      sync.Mutex // held to change handles, and by others to read it
	handles    map[int32]*handle
	lastHandle int32
}

// A conversation's activity, for those who wait to close its socket.
const (
	atRest = iota
	inUnit
	inCall
)

func newConversation(s *socket) *conversation {
	return &conversation{
		sent: 1, received: 1, // so that it is not at rest before its goroutine runs
		socket: s, inbox: make(chan wire.Segment, inboxSize), interrupt: make(chan mq.Reason, 1),
		work: work{unit: s.store.Begin(), single: s.store.Begin()}, handles: map[int32]*handle{},
	}
}

// serve returns nil when the conversation is ended, and otherwise why its socket must close.
func (c *conversation) serve() error {
	defer c.release()
	for {
		segment, open, err := c.awaitSegment()
		if c.received++; !open || err != nil {
			return err
		}
		if err := c.take(segment); err != nil {
			return err
		}
	}
}

func (c *conversation) take(segment wire.Segment) error {
	switch {
	case c.enter():
		defer c.leave()
		return c.handle(segment)
	case c.dismissed.Load() && segment.Type.IsCall():
		return c.serveCall(segment) // which refuses it
	}
	return nil // the socket is being closed
}

func (c *conversation) handle(segment wire.Segment) error {
	switch t := segment.Type; {
	case t == wire.TypeCredentials:
		return c.takeCredentials(segment)
	case t.IsCall():
		return c.serveCall(segment)
	case t.IsXA():
		return c.refuseXA(segment)
	case !c.isConnected():
		return fmt.Errorf("%s came before MQCONN", t)
	case t == wire.TypeDemand:
		return c.takeDemand(segment)
	case t == wire.TypeNotification:
		return c.takeNotification(segment)
	}
	return fmt.Errorf("the gateway does not know %s; channel exits are not supported", segment.Type)
}

// request is one MQI call. Its handler fills in the reply.
type request struct {
	header wire.Header
	call   wire.Call
	body   []byte // after the API header
	data   link.Data
	reply  field.Record // the request's own structures, unless the handler changes it
	object string       // for the log

	warning  mq.Reason
	noReply  bool // it is asynchronous, or will be answered later
	reserved int
}

// decode reads the call's structures, which become its reply, and leaves the rest as data.
func (c *conversation) decode(r *request, into field.Record, otherwise mq.Reason) error {
	rest, err := field.Decode(r.body, r.header.Format(), into)
	if err != nil {
		return otherwise.Because("%w", err)
	}
	r.reply, r.data = into, link.NewData(&r.header, rest, c.nextOfCall)
	return nil
}

func (c *conversation) nextOfCall() (wire.Segment, error) {
	select {
	case segment, open := <-c.inbox:
		if c.received++; !open {
			return segment, io.EOF
		}
		return segment, nil
	case <-time.After(ioTimeout):
		return wire.Segment{}, fmt.Errorf("the rest of a call did not come within %s", ioTimeout)
	}
}

var calls = map[wire.Type]func(*conversation, *request) error{
	wire.TypeConnect:    (*conversation).connect,
	wire.TypeDisconnect: (*conversation).disconnect,
	wire.TypeOpen:       (*conversation).openCall,
	wire.TypeClose:      (*conversation).closeCall,
	wire.TypePut:        (*conversation).putCall,
	wire.TypePut1:       (*conversation).put1Call,
	wire.TypeGet:        (*conversation).getCall,
	wire.TypeInquire:    (*conversation).inquire,
	wire.TypeCommit:     (*conversation).commitCall,
	wire.TypeBackout:    (*conversation).backOutCall,
	wire.TypeStat:       (*conversation).stat,
	wire.TypeSPI:        (*conversation).spi,
}

// serveCall answers every call. A handler's error with no reason code means that
// the outcome is unknown, which only a broken connection can truthfully say.
func (c *conversation) serveCall(segment wire.Segment) (err error) {
	r := &c.request
	*r = request{header: segment.Header}
	defer func() { *r = request{} }()
	if r.body, err = segment.Decode(&r.call); err != nil || segment.Flags&wire.FlagFirst == 0 {
		return errors.Join(err, fmt.Errorf("%s does not start as a call must", segment.Type))
	}
	r.reply, r.data = (*wire.Raw)(&r.body), link.NewData(&r.header, nil, c.nextOfCall)
	switch serve := calls[segment.Type]; {
	case !c.isConnected() && segment.Type != wire.TypeConnect:
		err = mq.HconnError.Because("it came before MQCONN")
	case c.dismissed.Load() && segment.Type != wire.TypePut && segment.Type != wire.TypePut1: // a put may want no answer
		err = errDismissed
	case serve == nil:
		err = mq.FunctionNotSupported.Because("the gateway has no publish/subscribe or MQSET")
	default:
		err = serve(c, r)
	}
	if r.reserved > 0 {
		c.receiving.give(r.reserved)
	}
	if err := r.data.Skip(); err != nil {
		return err
	}
	reason := mq.ReasonOf(err)
	if err != nil && reason == mq.OK {
		return err
	}
	if err != nil && reason != mq.NoMsgAvailable && r.object != policyQueue {
		c.refused(err, "call", segment.Type.String(), "object", r.object)
	}
	if r.noReply {
		return nil
	}
	return c.link.Send(link.Out{Header: r.header.With(r.header.Type.Reply(), wire.FlagWhole), Call: outcome(r.call.Handle, reason, r.warning), Body: r.reply})
}

func outcome(handle int32, failure, warning mq.Reason) *wire.Call {
	switch {
	case failure != mq.OK:
		return &wire.Call{Completion: mq.Failed, Reason: failure, Handle: handle}
	case warning != mq.OK:
		return &wire.Call{Completion: mq.Warning, Reason: warning, Handle: handle}
	}
	return &wire.Call{Handle: handle}
}

func (c *conversation) refused(err error, attributes ...any) {
	c.Gateway.refused(err, append(attributes, "application", c.application, "address", c.link.Peer())...)
}

func (c *conversation) refuseXA(segment wire.Segment) error {
	var call wire.XA
	if _, err := segment.Decode(&call); err != nil {
		return err
	}
	c.refused(mq.FunctionNotSupported.Because("the gateway cannot take part in XA transactions"), "call", segment.Type.String())
	call.Return, call.Length = wire.XAError, int32(segment.Length()+wire.CallLength)
	return c.link.Control(segment.With(segment.Type.Reply(), wire.FlagWhole), &call)
}
