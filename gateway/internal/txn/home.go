package txn

import (
	"context"
	"fmt"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Place is a queue manager, and where it was reached. What was begun at one is finished there,
// whatever a reload says.
type Place struct {
	QMgrID  string `json:"qmgr_id"`
	Address string `json:"address"`
	Intake  string `json:"intake,omitempty"` // whose source it is, or "" for home
}

// Dial connects to the place, and to no other queue manager that may have its address.
func (at Place) Dial(ctx context.Context, o client.Options) (*client.Conn, error) {
	o.QMgr = "" // its id is what counts
	conn, err := client.Dial(ctx, o)
	if err == nil && conn.QMgrID != at.QMgrID {
		conn.Leave()
		return nil, fmt.Errorf("it is %s, and the work is at %s", conn.QMgrID, at.QMgrID)
	}
	return conn, err
}

// title is for messages.
func (at Place) title() string {
	if at.Intake != "" {
		return "the source"
	}
	return "the home queue manager"
}

// Home is an application's connection to the home queue manager, as a participant in its work.
// An intake's connection to its source is one too.
type Home interface {
	// Place connects if need be.
	Place() (Place, error)
	// Joins reports whether a put or a get with these options is part of the unit of work.
	Joins(options int32) bool
	// Commit fails with 2003 only if the unit is known to be backed out.
	Commit() error
	BackOut()
	// SwapMarker gets one marker and puts another, in the unit of work. It fails with 2033 if it
	// could not get the first.
	SwapMarker(syncQueue string, previous, next mq.ID, text string) error
	// XA makes a call if the connection is to that place. After an error the outcome is unknown.
	XA(at Place, t wire.Type, flags int32, xid wire.XID) (mq.XACode, error)
}

// OwnConnection lends the gateway's own connection to a place, which is in no application's unit of work.
type OwnConnection func(ctx context.Context, at Place, use func(*client.Conn) error) error
