package stage

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Cleaner is the part of a test that ends a server.
type Cleaner interface{ Cleanup(func()) }

// serveEach serves each connection on a goroutine of its own, until the test ends.
func serveEach(t Cleaner, listener net.Listener, serve func(*link.Conn)) {
	ctx, stop := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	workers.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			client := link.New(conn, nil, time.Hour)
			workers.Go(func() {
				defer context.AfterFunc(ctx, client.Close)()
				defer client.Close()
				_ = client.Await(0) // a failure is met again
				serve(client)
			})
		}
	})
	t.Cleanup(func() {
		stop()
		_ = listener.Close()
		workers.Wait()
	})
}

// Mimic is a queue manager that has every feature and keeps nothing. It accepts any call, numbers handles and writes
// integers as the captured one does, and has one message for every demand. It shares no logic with the gateway.
type Mimic struct {
	mu    sync.Mutex
	heard []wire.Segment
	conns []*link.Conn
}

// MimicBody is the text of each of a mimic's messages. That of a queue whose name has LONG in it is this 100,000 times.
const MimicBody = "from home "

// NewMimic serves until the test ends.
func NewMimic(t Cleaner, listener net.Listener) *Mimic {
	m := &Mimic{}
	serveEach(t, listener, func(client *link.Conn) {
		m.mu.Lock()
		m.conns = append(m.conns, client)
		m.mu.Unlock()
		conversations := map[int32]*mimicry{}
		for client.Await(0) == nil {
			s, err := client.Read()
			if err != nil {
				return
			}
			m.mu.Lock()
			m.heard = append(m.heard, wire.Segment{Header: s.Header, Body: bytes.Clone(s.Body)})
			m.mu.Unlock()
			if conversations[s.Conversation] == nil {
				conversations[s.Conversation] = &mimicry{client: client, objects: map[int32]*mimicked{}}
			}
			conversations[s.Conversation].take(s)
		}
	})
	return m
}

// Heard returns the segments that have come since the last time.
func (m *Mimic) Heard() (heard []wire.Segment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	heard, m.heard = m.heard, nil
	return heard
}

// Cut closes every connection.
func (m *Mimic) Cut() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.conns {
		c.Close()
	}
}

// mimicry is one conversation. It does not look at errors from sending, since the next read fails too.
type mimicry struct {
	client    *link.Conn
	objects   map[int32]*mimicked
	first     wire.Segment // of the call that is coming in
	delivered int32
}

type mimicked struct {
	name      string
	delivered int32
	selection uint16
}

func (c *mimicry) take(s wire.Segment) {
	var note wire.Notification
	var action wire.SocketAction
	switch {
	case s.Type == wire.TypeInitial:
		c.negotiate(s)
	case s.Type == wire.TypeCredentials:
		_ = c.client.Control(s.With(wire.TypeStatus, wire.FlagAccepted), nil)
	case s.Type == wire.TypeHeartbeat && s.Flags&wire.FlagConfirm != 0:
		_ = c.client.Heartbeat(s.Header, wire.FlagWhole)
	case s.Type == wire.TypeSocketAction && s.ReadAt(0, &action) == nil && action.Action == wire.ActionStart:
		h := s.With(s.Type, 0)
		h.Framing, h.Conversation, action.Action = wire.Multiplexed, action.Conversation, wire.ActionStarted
		_ = c.client.Control(h, &action)
	case s.Type == wire.TypeNotification && s.Flags&wire.FlagConfirm != 0 && s.ReadAt(0, &note) == nil:
		note.Code, note.Value = note.Code+1, 0
		_ = c.client.Control(s.With(s.Type, wire.FlagWhole), &note)
	case s.Type == wire.TypeDemand:
		c.demand(s)
	case s.Type.IsCall():
		if s.Flags&wire.FlagFirst != 0 {
			c.first = s
		}
		if s.Flags&wire.FlagLast != 0 {
			c.call(c.first)
		}
	}
}

// negotiate agrees to the level at which a gateway with a home meets its clients.
func (c *mimicry) negotiate(s wire.Segment) {
	var id wire.Initial
	_ = s.ReadAt(0, &id)
	h := s.With(wire.TypeInitial, 0)
	id.Errors, id.Refused = [2]byte{}, [3]byte{2: id.Capabilities[2] & wire.CapPlainGet}
	id.Capabilities[2] &^= wire.CapPlainGet
	if id.Level > wire.LevelPlainPassword {
		id.Level, id.Errors[0] = wire.LevelPlainPassword, wire.ErrLevel
	}
	h.BigEndian = false
	if id.Objects() {
		h.Flags = wire.FlagError
	}
	id.QMgr, id.QMgrID, id.Sharing = mq.NameOf("HOME"), mq.NameOf("HOME_2026"), min(id.Sharing, 10)
	mq.Pad(id.Product[:], "MQMM09040300")
	_ = c.client.Control(h, &id)
}

// MimicQMgrHandles is where a mimic's handles on the queue manager start, so that they do not shift the others' numbers.
const MimicQMgrHandles = 1000

func (c *mimicry) open(name string, from int32) (handle int32) {
	for handle = from; c.objects[handle] != nil; {
		handle += 2
	}
	c.objects[handle] = &mimicked{name: name}
	return handle
}

func (c *mimicry) call(s wire.Segment) {
	api, body := &wire.Call{Handle: s.IntAt(wire.HandlePlace)}, s.Echo()
	var connect wire.Connect
	var spi wire.SPI
	switch verb := s.Verb(); {
	case s.Type == wire.TypeConnect && s.ReadAt(wire.CallLength, &connect) == nil:
		connect.Accept(mq.ID{'H'}, mq.ID{'H'})
		body = &connect
	case s.Type == wire.TypeOpen || verb == wire.VerbOpen:
		if object, _, _ := s.Object(); object.Name.String() == "SYSTEM.PROTECTION.POLICY.QUEUE" {
			api = wire.Outcome(api.Handle, mq.UnknownObjectName, mq.OK)
		} else {
			api.Handle, body = c.openObject(s)
		}
	case s.Subscribes():
		if api.Handle <= 0 {
			api.Handle = c.open("SYSTEM.MANAGED.NDURABLE.1", 2)
		}
		body = s.Opened(c.open("", 2))
	case s.Type == wire.TypeClose:
		delete(c.objects, api.Handle)
		api.Handle = -1
	case s.Type == wire.TypeInquire:
		body = inquiry(selectors(&s), s.IntAt(wire.CallLength+4))
	case s.IsPut():
		put, at, _ := s.Put()
		if put.Options.Options&mq.PutAsyncResponse != 0 {
			return
		}
		put.Descriptor.MsgID = mq.ID{'H', 'O', 'M', 'E'}
		s.WriteAt(at, &put)
		body = s.Echo()
	case verb != 0 && s.ReadAt(wire.CallLength, &spi) == nil:
		answer := map[int32]field.Record{wire.VerbQuery: &wire.KnownVerbs, wire.VerbReserve: &wire.Reservation{Count: 1000, Position: 22, First: mq.ID{'R'}}}[verb]
		spi.Answer(field.Append(nil, s.Format(), cmp.Or[field.Record](answer, &wire.Raw{})))
		body = &spi
	}
	_ = c.client.Send(link.Out{Header: s.With(s.Type.Reply(), wire.FlagWhole), Call: api, Body: body})
}

func (c *mimicry) openObject(s wire.Segment) (int32, field.Record) {
	object, at, _ := s.Object()
	if strings.Contains(object.Name.String(), "MODEL") {
		object.Name = mq.NameOf("AMQ.TEMPORARY")
	}
	object.Known = max(object.Records, 1)
	s.WriteAt(at, &object)
	if open, err := s.PrivateOpen(); err == nil && s.Verb() == wire.VerbOpen {
		const synchronous, asynchronous = 1, 2
		open.Defaults = wire.Defaults{PutResponse: synchronous}
		if strings.Contains(object.Name.String(), "ASYNC") {
			open.Defaults.PutResponse = asynchronous
		}
		s.WriteAt(wire.SPIContentPlace, open)
	}
	if object.Type == mq.ObjectQMgr {
		return c.open("", MimicQMgrHandles), s.Opened(0)
	}
	return c.open(object.Name.String(), 2), s.Opened(0)
}

func inquiry(selectors []int32, room int32) *wire.Inquire {
	numbers := map[int32]int32{mq.AttrCommandLevel: 943, mq.AttrPlatform: mq.PlatformUnix, mq.AttrCCSID: mq.CCSIDLatin1, mq.AttrQueueType: 1, mq.AttrCurrentDepth: 7}
	words := map[int32]string{mq.AttrQMgrName: "HOME", mq.AttrQMgrIdentifier: "HOME_2026", mq.AttrDeadLetterQ: "HOME.DLQ", mq.AttrCommandQueue: "HOME.COMMANDS"}
	q := &wire.Inquire{Selectors: selectors, Answered: true, IntCount: room}
	for _, selector := range selectors {
		if selector < mq.FirstText {
			q.Ints = append(q.Ints, numbers[selector])
		} else {
			q.Text = fmt.Appendf(q.Text, "%-*s", mq.TextLength(selector), words[selector])
		}
	}
	q.Ints, q.TextLength = append(q.Ints, make([]int32, room)...)[:room], int32(len(q.Text))
	return q
}

// demand gives a listener one message in all, and a client that reads ahead three. A queue whose name has EMPTY in it has none.
func (c *mimicry) demand(s wire.Segment) {
	var d wire.Demand
	_ = s.ReadAt(0, &d)
	o, h := c.objects[d.Handle], s.With(wire.TypeDelivery, wire.FlagWhole)
	if d.Flags&wire.DemandSelection != 0 {
		o.selection = d.Selection.Index
	}
	count, text := int32(1), MimicBody
	switch {
	case strings.Contains(o.name, "EMPTY") || d.Seen < c.delivered:
		count = 0
	case d.Wanted > 1:
		count = 3 - o.delivered
	case d.Flags&wire.DemandGet == 0:
		count = 1 - o.delivered
	case strings.Contains(o.name, "LONG"):
		text = strings.Repeat(text, 100_000)
	}
	for h.Request = wire.RequestUnanswered; count > 0; count-- {
		o.delivered, c.delivered = o.delivered+1, c.delivered+1
		m := mq.NewDescriptor()
		m.Priority, m.Persistence, m.CCSID, m.MsgID = 0, 0, mq.CCSIDUTF8, mq.ID{byte(o.delivered)}
		mq.Pad(m.Format[:], mq.FormatString)
		m.ClearContext()
		m.Origin.Stamp(time.Unix(0, 0))
		_ = c.client.Send(link.Out{Header: h, Data: strings.NewReader(text), Size: len(text), Body: &wire.Delivery{
			Piece: wire.Piece{Version: 1, Handle: d.Handle, Index: o.delivered, Global: c.delivered, Selection: o.selection},
			Sent:  int32(len(text)), Length: int32(len(text)), Status: 1, Queue: []byte(o.name + " "), Descriptor: m,
		}})
	}
	if s.Flags&wire.FlagConfirm != 0 {
		_ = c.client.Control(s.With(wire.TypeNotification, wire.FlagWhole), &wire.Notification{Version: 1, Handle: d.Handle, Code: wire.NoteChecked})
	}
}
