package intake

import (
	"errors"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/marker"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// connection is one to a source, as the [txn.Home] of an intake's work. It never connects again, so
// a unit of work cannot outlive its gets.
type connection struct {
	def     *conf.Intake
	conn    *client.Conn
	at      txn.Place
	queue   *client.Queue
	markers marker.Queue
	backlog int // about how many messages the source still has
	// vouches is set while the marker at the source is that of a batch with messages.
	vouches bool
}

func (c *connection) Place() (txn.Place, error) { return c.at, nil }

func (c *connection) Joins(int32) bool { return true }

func (c *connection) Commit() error { return c.conn.Commit() }

func (c *connection) BackOut() { _ = c.conn.Backout() } // which ends the connection if it fails

func (c *connection) SwapMarker(_ string, previous, next mq.ID, text string) error {
	err := c.markers.Get(previous)
	if err == nil {
		err = c.markers.Put(next, text)
	}
	return ExplainSync(c.def, err)
}

func (c *connection) XA(txn.Place, wire.Type, int32, wire.XID) (mq.XACode, error) {
	return 0, errors.New("an intake has no XA branches")
}
