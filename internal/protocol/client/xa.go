package client

import (
	"cmp"
	"fmt"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// ResourceManager is the id that we give a queue manager as its transaction manager.
const ResourceManager = 1

// XA makes an XA call, after an xa_open if it is the connection's first.
func (c *Conn) XA(t wire.Type, flags int32, xid wire.XID) (mq.XACode, error) {
	if !c.xaOpen {
		if code, err := c.xa(wire.XA{Type: wire.TypeXAOpen, Info: []byte(c.QMgr)}); err != nil || code != mq.XAOK {
			return mq.XAUnavailable, cmp.Or(err, fmt.Errorf("xa_open gave %d", code))
		}
		c.xaOpen = true
	}
	return c.xa(wire.XA{Type: t, Flags: flags, XID: xid})
}

func (c *Conn) xa(call wire.XA) (mq.XACode, error) {
	call.ResourceManager = ResourceManager
	request := call.Segment(c.header)
	if err := c.send(link.Out{Header: request.Header, Body: (*wire.Raw)(&request.Body)}); err != nil {
		return mq.XAUnavailable, err
	}
	s, err := c.nextReply(0)
	if err != nil {
		return mq.XAUnavailable, err
	}
	reply, err := s.XA()
	if err != nil || s.Type != call.Type.Reply() {
		return mq.XAUnavailable, c.fail(fmt.Errorf("%s was answered with %s", call.Type, s.Type))
	}
	return reply.Return, nil
}
