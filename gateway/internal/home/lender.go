package home

import (
	"context"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
)

// Lender keeps one connection of the gateway's own, for finishing what applications' connections began.
type Lender struct {
	home *QMgr
	turn chan *client.Conn // holds the connection, or nil, while nobody uses it
}

// NewLender returns one that connects when it is first needed.
func NewLender(home *QMgr) *Lender {
	l := &Lender{home: home, turn: make(chan *client.Conn, 1)}
	l.turn <- nil
	return l
}

// Use is a [txn.OwnConnection]. If use fails, the connection is ended, so nothing that it began is
// ever committed.
func (l *Lender) Use(ctx context.Context, at txn.Place, use func(*client.Conn) error) (err error) {
	var conn *client.Conn
	select {
	case conn = <-l.turn:
		defer func() { l.turn <- conn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if conn != nil && (conn.Err() != nil || conn.QMgrID != at.QMgrID) {
		conn.Leave()
		conn = nil
	}
	if conn == nil {
		if conn, err = l.connect(ctx, at); err != nil {
			return err
		}
	}
	defer context.AfterFunc(ctx, conn.Cut)()
	err = use(conn)
	if err != nil && mq.ReasonOf(err) != mq.NoMsgAvailable {
		conn.Leave()
		conn = nil
	}
	return err
}

// connect tries the address at which the place was reached, and then those in the file.
func (l *Lender) connect(ctx context.Context, at txn.Place) (conn *client.Conn, err error) {
	err = l.home.Dial(nil, conf.Address(at.Address), func(o client.Options) (string, error) {
		conn, err = at.Dial(ctx, o)
		return "", err
	})
	return conn, err
}

// Close ends the connection, once nobody uses it.
func (l *Lender) Close() {
	if conn := <-l.turn; conn != nil {
		conn.Leave()
	}
	l.turn <- nil
}
