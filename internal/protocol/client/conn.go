package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Conn is one conversation on a socket of its own. One goroutine makes calls; any may call Cut.
type Conn struct {
	QMgr, QMgrID string

	link     *link.Conn
	header   wire.Header
	agreed   wire.Initial
	like     *Likeness // or nil
	id       mq.ID
	platform int32
	timeout  time.Duration
	// endsOnFault is [Options.EndOnConnectionFault], once MQCONN has succeeded.
	endsOnFault bool
	reading
	broken   context.Context
	breakOff context.CancelCauseFunc

	self      *Queue
	queried   bool
	xaOpen    bool
	unread    *link.Data // of the last message got
	unchecked *Queue     // that it came from, if the end of that answer is unread too
	seen      int32      // the last delivery's number
}

// Broken is closed once the connection has ended.
func (c *Conn) Broken() <-chan struct{} { return c.broken.Done() }

// Err says why the connection ended, or is nil.
func (c *Conn) Err() error { return context.Cause(c.broken) }

// Cut drops the socket, so the queue manager backs out.
func (c *Conn) Cut() { _ = c.fail(errors.New("the connection was closed here")) }

// Close is Cut, and waits for the watcher.
func (c *Conn) Close() {
	c.Cut()
	c.watcher.Wait()
}

// fail ends the connection. The error that it returns never passes for a refusal.
func (c *Conn) fail(cause error) error {
	if errors.Is(cause, io.EOF) {
		cause = errors.New("the target closed the connection")
	}
	c.breakOff(errors.New(cause.Error()))
	c.link.Close()
	return c.Err()
}

func (c *Conn) send(out link.Out) (err error) {
	if c.unread != nil {
		err = c.unread.Skip()
		c.unread = nil
	}
	if err == nil && c.unchecked != nil {
		err = c.unchecked.finishCheck()
	}
	if err == nil {
		err = c.link.Send(out)
	}
	if err != nil {
		return c.fail(err)
	}
	return nil
}

// call makes a call that carries no message. reply may be nil.
func (c *Conn) call(t wire.Type, call wire.Call, request, reply field.Record) (wire.Call, error) {
	return c.slowCall(t, 0, call, request, reply)
}

// slowCall is call with extra time for the answer.
func (c *Conn) slowCall(t wire.Type, extra time.Duration, call wire.Call, request, reply field.Record) (wire.Call, error) {
	if err := c.send(link.Out{Header: c.header.With(t, wire.FlagWhole), Call: &call, Body: request}); err != nil {
		return wire.Call{}, err
	}
	return c.await(t, extra, reply)
}

// await reads the reply to a call. A warning is no error. Any data that follows is left in c.unread.
func (c *Conn) await(t wire.Type, extra time.Duration, reply field.Record) (call wire.Call, err error) {
	s, err := c.nextReply(extra)
	if err != nil {
		return call, err
	}
	if s.Type != t.Reply() {
		return call, c.fail(fmt.Errorf("%s was answered with %s", t, s.Type))
	}
	rest, err := s.Decode(&call)
	failed := call.Completion != mq.Completed && call.Completion != mq.Warning
	if err == nil && reply != nil && !failed {
		rest, err = field.Decode(rest, s.Format(), reply)
	}
	switch {
	case err != nil:
		return call, c.fail(err)
	case call.Completion != mq.Completed && call.Reason == mq.OK:
		return call, c.fail(fmt.Errorf("%s did not complete, and the answer gives no reason", t))
	case c.isEndedBy(call.Reason):
		return call, c.fail(fmt.Errorf("%s failed with %w", t, call.Reason))
	case t == wire.TypeGet || s.Flags&wire.FlagLast == 0:
		c.expectData(&s.Header, rest)
	}
	if failed {
		return call, call.Reason
	}
	return call, nil
}

func (c *Conn) isEndedBy(reason mq.Reason) bool {
	return reason == mq.ConnectionBroken || c.endsOnFault && reason.Fault() == mq.ConnectionFault
}

// refusal is the error for a reason code that came outside a reply's header.
func (c *Conn) refusal(reason mq.Reason) error {
	switch {
	case reason == mq.OK:
		return nil
	case c.isEndedBy(reason):
		return c.fail(fmt.Errorf("the queue manager answered %w", reason))
	}
	return reason
}

func (c *Conn) expectData(first *wire.Header, rest []byte) {
	data := link.NewData(first, rest, func() (wire.Segment, error) { return c.next(0) })
	c.unread = &data
}

// Commit commits the unit of work. MQ can report a backout as a mere warning, so here that is an error.
func (c *Conn) Commit() error {
	reply, err := c.call(wire.TypeCommit, wire.Call{}, nil, nil)
	if err == nil && reply.Reason != mq.OK {
		return reply.Reason
	}
	return err
}

// Backout undoes the unit of work. Unless that plainly succeeds it ends the connection, which backs out too.
func (c *Conn) Backout() error {
	reply, err := c.call(wire.TypeBackout, wire.Call{}, nil, nil)
	if reply.Reason != mq.OK {
		return c.fail(fmt.Errorf("MQBACK gave %w", reply.Reason))
	}
	return err
}

// Stat returns what became of the asynchronous puts since the last Stat.
func (c *Conn) Stat() (wire.Stat, error) {
	stat := wire.Stat{Version: 1}
	_, err := c.call(wire.TypeStat, wire.Call{}, &stat, &stat)
	if err == nil && c.isEndedBy(stat.Reason) {
		err = c.refusal(stat.Reason)
	}
	return stat, err
}

// Ping makes the cheapest call that the queue manager itself must answer.
func (c *Conn) Ping() error {
	_, _, err := c.self.Inquire(mq.AttrQMgrName)
	return err
}

// Describe returns the queue manager's MQPL, and the name of its dead-letter queue.
func (c *Conn) Describe() (platform int32, deadLetters string, err error) {
	numbers, text, err := c.self.Inquire(mq.AttrPlatform, mq.AttrDeadLetterQ)
	if err != nil {
		return 0, "", err
	}
	return numbers[0], strings.Trim(mq.Trim(text), "*"), nil
}

// AdvancedCapability returns the queue manager's ADVCAP, which is 0 if it is too old to have one.
func (c *Conn) AdvancedCapability() (int32, error) {
	numbers, _, err := c.self.Inquire(mq.AttrAdvancedCapability)
	if err != nil {
		return 0, c.Err()
	}
	return max(numbers[0], 0), nil
}

// Disconnect says goodbye, which commits, and closes.
func (c *Conn) Disconnect() error {
	defer c.Close()
	reply, err := c.call(wire.TypeDisconnect, wire.Call{}, nil, nil)
	if err != nil {
		return err
	}
	c.endConversation()
	if reply.Reason != mq.OK {
		return reply.Reason // the commit failed
	}
	return nil
}

// Leave backs out and then disconnects. A queue manager logs an error for each socket that just closes.
func (c *Conn) Leave() {
	defer c.Close()
	if c.Err() == nil && c.Backout() == nil {
		_ = c.Disconnect() // nothing is left to commit
	}
}

func (c *Conn) endConversation() { endConversation(c.link, c.header) }

func endConversation(l *link.Conn, header wire.Header) {
	if header.Framing == wire.Plain {
		return
	}
	h := header.With(wire.TypeSocketAction, wire.FlagWhole|wire.FlagCloseChannel)
	h.Framing = wire.Control
	_ = l.Control(h, &wire.SocketAction{Conversation: header.Conversation, Action: wire.ActionEnd}) // the socket closes either way
}
