package channel

import (
	"context"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/link"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

// driver is one connection to a target. One goroutine uses it, though any may call Cut.
// An error that holds an [mq.Reason] is a refusal and leaves the connection usable. Any other ends it.
type driver interface {
	Identity() identity
	// Open makes ready to put to a remote queue.
	Open(to xmitq.Address) error
	// Put adds a message to the unit of work. Unless wait is set, its refusal may come from Check.
	Put(m *xmitq.Message, wait bool) error
	// Check returns how many of the unchecked puts succeeded, and the first refusal.
	Check() (accepted int, err error)
	Commit() error
	Backout() error
	// Try finds out whether a remote queue would take a message, and leaves nothing there.
	Try(to xmitq.Address) error
	// Ping proves that the target still answers.
	Ping() error
	// Broken is closed when the connection has ended, and Err then says why.
	Broken() <-chan struct{}
	Err() error
	// Cut drops the connection, which backs out. Close also waits for what the driver started.
	Cut()
	Close()
}

// queueManager is a driver whose target has MQ's gets and inquiries.
type queueManager interface {
	driver
	// GetMarker removes a marker under syncpoint. Only 2033 means that it is not there.
	GetMarker(syncQueue string, id mq.ID) error
	PutMarker(syncQueue string, id mq.ID, text string, wait bool) error
	Inquire(to xmitq.Address) (depth, readers int, err error)
}

// identity says whom a connection reached.
type identity struct {
	Address conf.Address `json:"address"`
	QMgr    string       `json:"qmgr"`
	QMgrID  string       `json:"qmgr_id"`
}

// dialer connects to one address. ctx bounds only the connecting.
type dialer func(ctx context.Context, config *conf.Channel, address conf.Address, meter *link.Meter) (driver, error)

// dial's driver is not to be used with an error.
func dial(ctx context.Context, config *conf.Channel, address conf.Address, meter *link.Meter) (driver, error) {
	if config.IsAMQP() {
		return dialAMQP(ctx, config, address)
	}
	return dialMQ(ctx, config, address, meter)
}
