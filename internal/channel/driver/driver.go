// Package driver is what a channel needs of a protocol. Each protocol has a package below this one.
package driver

import (
	"context"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/marker"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/xmitq"
)

// MostOpen bounds the destinations that a connection keeps open. MQ's MAXHANDS is 256 by default.
const MostOpen = 200

// Dial connects to one address. ctx bounds only that.
type Dial func(ctx context.Context, config *conf.Channel, to client.Options, from Sender) (Conn, error)

// Sender is whom a connection delivers for.
type Sender struct {
	// Name is the same wherever and whenever one transmission queue of one store is drained.
	// Kafka keeps markers under it, so it can never change.
	Name string
	// KeyOf returns the key of the queue that a message's origin names, if that has one.
	KeyOf func(origin string) conf.Key
}

// Conn is one connection to a target. One goroutine uses it, though any may call Cut.
// An error that holds a [Refusal] leaves it usable. Any other is the connection's fault, and ends it.
type Conn interface {
	Identity() Identity
	// Open makes ready to put to a destination.
	Open(to xmitq.Address) error
	IsOpen(to xmitq.Address) bool
	// Put adds a message to the unit of work. Unless wait is set, its refusal may come from Check.
	Put(m *xmitq.Message, wait bool) error
	// Check returns how many of the unchecked puts succeeded, and the first refusal.
	// It fails with [ErrUnaccounted] unless the target says what became of every one.
	Check() (accepted int, err error)
	Commit() error
	Backout() error
	// Ping proves that the target still answers. It may fail with [ErrShut].
	Ping() error
	// Broken is closed when the connection has ended, and Err then says why.
	Broken() <-chan struct{}
	Err() error
	// Cut drops the connection, which backs out.
	Cut()
	// Close backs out, says goodbye, and waits for what the driver started.
	Close()
}

// Identity says whom a connection reached. Its JSON is part of the store's format.
type Identity struct {
	Address conf.Address `json:"address"`
	QMgr    string       `json:"qmgr"`
	QMgrID  string       `json:"qmgr_id"` // empty if the target has no id, and so can keep no markers
}

// The rest is what only some targets can do. Package conf refuses the keys that a driver cannot honour.

// Syncer can keep markers, which makes delivery exactly once.
type Syncer interface {
	// SyncQueue shares the connection's unit of work. Unless wait is set, a put's refusal may come
	// from Check.
	SyncQueue(name string, wait bool) marker.Queue
}

// Trier can find out whether a destination would take a message, and leave nothing there.
type Trier interface {
	Try(to xmitq.Address, persistence int32) error
}

// Inquirer can look at a destination.
type Inquirer interface {
	Inquire(to xmitq.Address) (FarEnd, error)
}

// Costly has a price for each unit of work, which its round trips do not show and larger batches spread.
type Costly interface {
	Overhead() time.Duration
}

// FarEnd is what an inquiry tells of a destination.
type FarEnd struct {
	Depth, MaxDepth, Readers int
	Triggered                bool // a put starts its reader
}

// Try makes a trial put if the target can take one back, and otherwise only opens.
func Try(c Conn, to xmitq.Address, persistence int32) error {
	if trier, is := c.(Trier); is {
		return trier.Try(to, persistence)
	}
	return c.Open(to)
}
