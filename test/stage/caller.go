package stage

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Caller is an application that says whatever a test wants, segment by segment.
type Caller struct {
	*client.Bare
	stage   *Stage
	arrived chan wire.Segment // closed when the connection ends
	seen    int32
}

// Call connects a [Caller]. change may alter how it introduces itself.
func (s *Stage) Call(o client.Options, change ...func(*client.Likeness)) *Caller {
	s.Helper()
	like := &client.Likeness{Header: wire.Header{Encoding: mq.EncodingBig, CCSID: mq.CCSIDLatin1}, Proposal: wire.NewInitial()}
	mq.Pad(like.Connect.ApplName[:], "caller")
	for _, f := range change {
		f(like)
	}
	o.Channel, o.Network = cmp.Or(o.Channel, Channel), s.Network.Dial
	bare, err := client.DialBare(s.Context(), o, like)
	s.Must(err)
	c := &Caller{Bare: bare, stage: s, arrived: make(chan wire.Segment, 1000)}
	var reader sync.WaitGroup
	reader.Go(func() {
		defer close(c.arrived)
		for segment, err := bare.Link.ReadLive(bare.Header, 0); err == nil; segment, err = bare.Link.ReadLive(bare.Header, 0) {
			c.arrived <- segment
		}
	})
	s.Cleanup(func() { bare.Link.Close(); reader.Wait() })
	return c
}

// Call connects a [Caller] that logs in as nobody.
func (n *Node) Call() *Caller { return n.stage.Call(client.Options{Address: n.Address()}) }

// Send sends a call and does not wait.
func (c *Caller) Send(t wire.Type, handle int32, request field.Record, data string) {
	c.stage.Helper()
	out := link.Out{Header: c.Header.With(t, wire.FlagWhole), Call: &wire.Call{Handle: handle}, Body: request, Data: strings.NewReader(data), Size: len(data)}
	c.stage.Must(c.Link.Send(out))
}

// Next returns the next segment, and ends the test if none comes within a minute.
func (c *Caller) Next() wire.Segment {
	c.stage.Helper()
	select {
	case segment, open := <-c.arrived:
		if !open {
			c.stage.Fatal("the connection has ended")
		}
		return segment
	case <-time.After(time.Minute):
		c.stage.Fatal("nothing came")
		return wire.Segment{}
	}
}

// IsQuiet reports whether nothing comes for a while, and the connection stays.
func (c *Caller) IsQuiet(d time.Duration) bool {
	select {
	case <-c.arrived:
		return false
	case <-time.After(d):
		return true
	}
}

// Ends reports whether the connection ends within a while.
func (c *Caller) Ends(d time.Duration) bool {
	for timeout := time.After(d); ; {
		select {
		case _, open := <-c.arrived:
			if !open {
				return true
			}
		case <-timeout:
			return false
		}
	}
}

// Do makes a call. Unless that fails, request is filled from the reply.
func (c *Caller) Do(t wire.Type, handle int32, request field.Record, data string) (reply wire.Call) {
	c.stage.Helper()
	c.Send(t, handle, request, data)
	segment := c.Next()
	c.stage.Equal("the answer", segment.Type, t.Reply())
	rest, err := segment.Decode(&reply)
	if err == nil && request != nil && len(rest) > 0 && reply.Completion != mq.Failed {
		_, err = field.Decode(rest, segment.Format(), request)
	}
	c.stage.Must(err)
	return reply
}

// TryOpen is MQOPEN. name may be QUEUE@QMGR.
func (c *Caller) TryOpen(name string, options int32) wire.Call {
	c.stage.Helper()
	name, qmgr, _ := strings.Cut(name, "@")
	return c.Do(wire.TypeOpen, 0, wire.NewOpen(wire.NewObject(mq.ObjectQueue, name, qmgr), options), "")
}

// Open is an MQOPEN that must succeed.
func (c *Caller) Open(name string, options int32) int32 {
	c.stage.Helper()
	reply := c.TryOpen(name, options)
	c.stage.Equal("the open of "+name, reply.Reason, mq.OK)
	return reply.Handle
}

// Put is MQPUT. change may alter the descriptor.
func (c *Caller) Put(handle, options int32, body string, change ...func(*mq.Descriptor)) mq.Reason {
	c.stage.Helper()
	put := client.NewPut(mq.NewDescriptor(), options, len(body))
	for _, f := range change {
		f(&put.Descriptor)
	}
	if options&mq.PutAsyncResponse != 0 {
		c.Send(wire.TypePut, handle, put, body)
		return mq.OK
	}
	return c.Do(wire.TypePut, handle, put, body).Reason
}

// Commit is MQCMIT.
func (c *Caller) Commit() mq.Reason {
	c.stage.Helper()
	return c.Do(wire.TypeCommit, 0, nil, "").Reason
}

// BackOut is MQBACK.
func (c *Caller) BackOut() mq.Reason {
	c.stage.Helper()
	return c.Do(wire.TypeBackout, 0, nil, "").Reason
}

// Close is MQCLOSE.
func (c *Caller) Close(handle int32) mq.Reason {
	c.stage.Helper()
	return c.Do(wire.TypeClose, handle, &wire.Close{}, "").Reason
}

// Demand asks for a message. kind is wire.DemandListener, wire.DemandGet, or that with wire.DemandNoWait.
func (c *Caller) Demand(handle, options, kind int32, change ...func(*wire.Demand)) {
	c.stage.Helper()
	d := &wire.Demand{Version: 1, Handle: handle, Wanted: 1, MaxLength: -1, Options: options, Wait: mq.WaitUnlimited, Flags: kind, Seen: c.seen}
	for _, f := range change {
		f(d)
	}
	if d.Selection != (wire.Selection{}) {
		d.Flags |= wire.DemandSelection
	}
	h := c.Header.With(wire.TypeDemand, wire.FlagWhole)
	h.Request = wire.RequestUnanswered
	if kind&wire.DemandNoWait != 0 {
		h.Request, h.Flags = wire.RequestAnswered, h.Flags|wire.FlagConfirm
	}
	c.stage.Must(c.Link.Control(h, d))
}

// Notify sends a notification. If it confirms, the answer is left for [Caller.Next].
func (c *Caller) Notify(handle, code, value int32, confirm bool) {
	c.stage.Helper()
	h := c.Header.With(wire.TypeNotification, wire.FlagWhole)
	h.Request = wire.RequestUnanswered
	if confirm {
		h.Request, h.Flags = wire.RequestAnswered, h.Flags|wire.FlagConfirm
	}
	c.stage.Must(c.Link.Control(h, &wire.Notification{Version: 1, Handle: handle, Code: code, Value: value}))
}

// Got is a delivery, or the notification that came in its place.
type Got struct {
	wire.Delivery
	Body string
	Note wire.Notification
}

// String is the body with any warning, or the reason code of a failure.
func (g Got) String() string {
	switch {
	case g.Note.Code == wire.NoteFailure:
		return fmt.Sprint(g.Note.Value)
	case g.Note.Code != 0:
		return fmt.Sprint("note ", g.Note.Code)
	case g.Reason != mq.OK:
		return fmt.Sprintf("%s (%d)", g.Body, g.Reason)
	}
	return g.Body
}

// Receive returns the next delivery or notification.
func (c *Caller) Receive() (got Got) {
	c.stage.Helper()
	segment := c.Next()
	if segment.Type == wire.TypeNotification {
		_, err := segment.Decode(&got.Note)
		c.stage.Must(err)
		return got
	}
	rest, err := segment.Decode(&got.Delivery)
	c.stage.Must(err)
	data, body := link.NewData(&segment.Header, link.PieceData(&got.Piece, rest), func() (wire.Segment, error) { return c.Next(), nil }), make([]byte, got.Sent)
	_, err = io.ReadFull(&data, body)
	c.stage.Must(cmp.Or(err, data.Skip()))
	got.Body, c.seen = string(body), got.Global
	return got
}

// Get does not wait. With no message, it fails with 2033.
func (c *Caller) Get(handle, options int32, change ...func(*wire.Demand)) Got {
	c.stage.Helper()
	c.Demand(handle, options, wire.DemandGet|wire.DemandNoWait, change...)
	got := c.Receive()
	if got.Note.Code == wire.NoteChecked {
		return Got{Note: wire.Notification{Code: wire.NoteFailure, Value: int32(mq.NoMsgAvailable)}}
	}
	c.stage.Equal("what ends the answer", c.Receive().Note.Code, int32(wire.NoteChecked))
	return got
}

// Inquire is MQINQ, with just enough room.
func (c *Caller) Inquire(handle int32, selectors ...int32) (reason mq.Reason, ints []int32, words []string) {
	c.stage.Helper()
	q := &wire.Inquire{Selectors: selectors}
	for _, selector := range selectors {
		if selector < mq.FirstText {
			q.IntCount++
		} else {
			q.TextLength += int32(mq.TextLength(selector))
		}
	}
	reason = c.Do(wire.TypeInquire, handle, q, "").Reason
	return reason, q.Ints, strings.Fields(string(q.Text))
}

// XA makes an XA call for the branch with a name, and returns the reply.
func (c *Caller) XA(t wire.Type, flags int32, name string) wire.XA {
	c.stage.Helper()
	const room = 15 // for a recover, as IBM's client gives
	c.stage.Must(c.Link.Forward(wire.XA{Type: t, Flags: flags, XID: wire.XID{Format: 1, Global: name, Branch: "b"}, Count: room}.Segment(c.Header)))
	segment := c.Next()
	c.stage.Equal("the answer", segment.Type, t.Reply())
	reply, err := segment.XA()
	c.stage.Must(err)
	return reply
}
