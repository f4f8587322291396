package transport

import (
	"context"
	"crypto/x509"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// This file is what a handler can learn of its client, and send to it.

// Context ends when the socket is closed.
func (c *Conversation) Context() context.Context { return c.Socket.ctx }

// Agreed returns the terms of the channel, which callers must not change.
func (c *Conversation) Agreed() *wire.Initial { return &c.Socket.agreed }

// Address is the client's.
func (c *Conversation) Address() string { return c.Socket.link.Peer() }

// Certificate is the client's if it was verified, or nil.
func (c *Conversation) Certificate() *x509.Certificate { return c.Socket.certificate }

// IsSecure reports whether the socket has TLS.
func (c *Conversation) IsSecure() bool { return c.Socket.isSecure }

// UserID is what the socket had been told when the conversation's MQCONN came.
func (c *Conversation) UserID() *wire.UserID { return c.userID.Load() }

// Introduce gives the application's name to the log and to traces.
func (c *Conversation) Introduce(application string) {
	c.Application = application
	c.Socket.link.SetName(application)
}

// Connected says that MQCONN has succeeded, so limits.handshake is met, and whether the client
// reconnects by itself.
func (c *Conversation) Connected(movable bool) {
	c.Socket.connected()
	c.Socket.movable.CompareAndSwap(false, movable)
}

// Refused logs and counts a refusal.
func (c *Conversation) Refused(err error, attributes ...any) {
	c.Socket.server.Site.Refused(err, append(attributes, "application", c.Application, "address", c.Address())...)
}

// Drop closes the socket, and returns the cause.
func (c *Conversation) Drop(cause error) error {
	c.Refused(cause)
	c.Socket.close()
	return cause
}

// Header returns one for a whole segment of the conversation.
func (c *Conversation) Header(t wire.Type, request int32) wire.Header {
	h := c.Socket.header.With(t, wire.FlagWhole)
	h.Conversation, h.Request = c.id, request
	return h
}

// Send sends what the gateway itself says.
func (c *Conversation) Send(out link.Out) error { return c.Socket.link.Send(out) }

// Forward sends a segment that another wrote, as part of this conversation.
func (c *Conversation) Forward(s wire.Segment) error {
	s.Framing, s.Conversation = c.Socket.header.Framing, c.id
	return c.Socket.link.Forward(s)
}

// Notify sends a notification.
func (c *Conversation) Notify(request, handle, code, value int32) error {
	return c.Socket.link.Control(c.Header(wire.TypeNotification, request), &wire.Notification{Version: 1, Handle: handle, Code: code, Value: value})
}

// FailDemand tells the client that its get has failed.
func (c *Conversation) FailDemand(handle int32, cause error) error {
	return c.Notify(wire.RequestUnanswered, handle, wire.NoteFailure, int32(mq.ReasonOf(cause)))
}

// NextDelivery numbers a delivery. The client expects one count, whoever's queue the message is from.
func (c *Conversation) NextDelivery() int32 {
	c.delivered++
	return c.delivered
}

// Delivered returns the number of the latest delivery.
func (c *Conversation) Delivered() int32 { return c.delivered }

// KeepAlive is for calling each second while an MQGET waits. A client that shares no conversations expects
// heartbeats then, and at no other time.
func (c *Conversation) KeepAlive() error {
	s := c.Socket
	if s.agreed.Sharing > 0 || s.agreed.Heartbeat == 0 || time.Since(c.lastBeat) < time.Duration(s.agreed.Heartbeat)*time.Second/2 {
		return nil
	}
	c.lastBeat = time.Now()
	return s.link.Heartbeat(s.header, wire.FlagConfirm)
}
