package client

import (
	"cmp"
	"context"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Likeness is how an application has introduced itself. A connection that is made for it does the same.
type Likeness struct {
	Header   wire.Header
	Proposal wire.Initial // as it was accepted
	Connect  wire.Connect
}

func (l *Likeness) lend(id *wire.Initial) {
	theirs := &l.Proposal
	id.LowerLevel(theirs.Level)
	id.Capabilities, id.CCSID, id.Product = theirs.Capabilities, theirs.CCSID, theirs.Product
	id.MaxTransmission, id.MaxMessage = theirs.MaxTransmission, theirs.MaxMessage
	if theirs.Sharing == 0 {
		id.Sharing = 0
	}
}

// Bare is a connection that has logged in and holds no handle. Its owner sends and reads the
// segments from there on.
type Bare struct {
	Link         *link.Conn
	Header       wire.Header // for a segment of its one conversation
	Agreed       wire.Initial
	QMgr, QMgrID string
	Address      string
	Platform     int32
	ConnectionID mq.ID
}

// DialBare connects and logs in as like says. ctx bounds only that.
func DialBare(ctx context.Context, o Options, like *Likeness) (*Bare, error) {
	c, err := dial(ctx, o, like)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, c.Cut)
	if err = c.self.Close(0); err == nil && c.agreed.Capabilities[1]&wire.CapSPI != 0 {
		err = c.query()
	}
	stop()
	if cmp.Or(err, c.Err()) != nil {
		return nil, c.fail(cmp.Or(err, c.Err()))
	}
	return &Bare{Link: c.link, Header: c.header, Agreed: c.agreed, QMgr: c.QMgr, QMgrID: c.QMgrID, Address: o.Address, Platform: c.platform, ConnectionID: c.id}, nil
}

// End says what follows an MQDISC, before the socket is closed.
func (b *Bare) End() { endConversation(b.Link, b.Header) }
