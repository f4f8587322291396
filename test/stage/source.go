package stage

import (
	"bytes"
	"regexp"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Source is the part of a [Script] that makes a local queue behave as a real queue manager's may
// when an intake drains it. The queue's properties vanish from any get that does not force them
// into an MQRFH2.
type Source struct {
	Queue string
	// Numbers are what MQINQ gives for these selectors, such as 1 for mq.AttrUsage.
	Numbers map[int32]int32
	// ClusterChannel is CLCHNAME.
	ClusterChannel string
	// Backouts is added to each message's BackoutCount.
	Backouts int32

	// Open is given an open's options.
	Open func(options int32) mq.Reason
	// Get is asked before each request for a message, and may take its time. After 2041, every get
	// and inquiry of that handle fails so, until the queue is opened again.
	Get func() mq.Reason
}

// sourceState is what one socket remembers of its calls on the source.
type sourceState struct {
	changed   int32 // the handle that got 2041
	inquiring bool
	getting   bool // the last get was from the source
	forced    bool // and it asked for an MQRFH2
}

func (s *scene) judgeGet(source *Source, handle, options int32) (reason mq.Reason) {
	const forceRFH2 = 0x02000000
	var was sourceState
	s.locked(func() {
		s.source.getting = source.Queue != "" && s.queues[handle] == source.Queue
		s.source.forced = options&forceRFH2 != 0
		was = s.source
	})
	switch {
	case was.getting && was.changed == handle:
		return mq.ObjectChanged
	case was.getting && source.Get != nil:
		reason = source.Get()
	}
	if reason == mq.ObjectChanged {
		s.locked(func() { s.source.changed = handle })
	}
	return reason
}

func (s *scene) judgeInquiry(source *Source, handle int32) mq.Reason {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.source.inquiring = source.Queue != "" && s.queues[handle] == source.Queue
	if s.source.inquiring && s.source.changed == handle {
		return mq.ObjectChanged
	}
	return mq.OK
}

// demand passes on what stands for MQGET on a shared socket, or refuses it.
func (s *scene) demand(source *Source, segment wire.Segment) error {
	var d wire.Demand
	if _, err := segment.Decode(&d); err != nil {
		return err
	}
	reason := s.judgeGet(source, d.Handle, d.Options)
	if reason == mq.OK {
		return s.server.Forward(segment)
	}
	h := segment.With(wire.TypeNotification, wire.FlagWhole)
	note := wire.Notification{Version: 1, Handle: d.Handle, Code: wire.NoteFailure, Value: int32(reason)}
	if segment.Flags&wire.FlagConfirm != 0 {
		note.Code = wire.NoteChecked
	}
	return s.client.Control(h, &note)
}

var userProperties = regexp.MustCompile(`<usr>.*</usr>`)

// answerAsSource is called with the scene's lock.
func (s *scene) answerAsSource(source *Source, segment *wire.Segment) {
	isMessage := segment.Type == wire.TypeDelivery || segment.Type == wire.TypeGet.Reply()
	switch {
	case segment.Type == wire.TypeSPI.Reply() && segment.IntAt(wire.HandlePlace) == s.source.changed:
		s.source.changed = 0
	case segment.Type == wire.TypeInquire.Reply() && s.source.inquiring:
		Rewrite(segment, func(r []field.Record) { source.describe(r[0].(*wire.Call), r[1].(*wire.Inquire)) })
	case isMessage && s.source.getting && segment.Flags&wire.FlagFirst != 0:
		Rewrite(segment, func(r []field.Record) {
			switch got := r[len(r)-1].(type) {
			case *wire.Delivery:
				got.Descriptor.BackoutCount += source.Backouts
			case *wire.Get:
				got.Descriptor.BackoutCount += source.Backouts
			}
		})
		if !s.source.forced { // blanks keep every length right
			segment.Body = userProperties.ReplaceAllFunc(segment.Body, func(b []byte) []byte { return bytes.Repeat([]byte(" "), len(b)) })
		}
	}
}

// describe puts the source's attributes in the answer to MQINQ.
func (source *Source) describe(call *wire.Call, q *wire.Inquire) {
	ints, text, isWhole := q.Ints, q.Text, true
	for _, selector := range q.Selectors {
		length := mq.TextLength(selector)
		switch {
		case selector < mq.FirstText && len(ints) > 0:
			if number, given := source.Numbers[selector]; given {
				ints[0] = number
			}
			isWhole = isWhole && ints[0] != -1
			ints = ints[1:]
		case selector >= mq.FirstText && len(text) >= length:
			if selector == mq.AttrClusterChannel {
				mq.Pad(text[:length], source.ClusterChannel)
			}
			isWhole = isWhole && text[0] != '*'
			text = text[length:]
		}
	}
	if isWhole && call.Reason == mq.SelectorNotForType {
		call.Completion, call.Reason = mq.Completed, mq.OK
	}
}

// PutWhole puts one message with its own ids and context, such as one that package xqh has wrapped.
func (n *Node) PutWhole(name string, d mq.Descriptor, data []byte) {
	s := n.stage
	s.Helper()
	conn := n.Connect()
	queue, err := conn.Open(name, "", mq.OpenOutput|mq.OpenSetAll)
	s.Must(err)
	_, err = queue.Put(client.NewPut(d, mq.PutSyncpoint|mq.PutSetAll, len(data)), bytes.NewReader(data))
	s.Must(err)
	s.Must(conn.Disconnect())
}
