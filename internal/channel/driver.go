package channel

import (
	"context"
	"errors"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/lockout"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/xmitq"
)

// driver is one connection to a target. One goroutine uses it, though any may call Cut.
// An error that holds an [mq.Reason] is a refusal and leaves the connection usable. Any other ends it.
type driver interface {
	Identity() identity
	// Open makes ready to put to a remote queue.
	Open(to xmitq.Address) error
	IsOpen(to xmitq.Address) bool
	// Put adds a message to the unit of work. Unless wait is set, its refusal may come from Check.
	Put(m *xmitq.Message, wait bool) error
	// Check returns how many of the unchecked puts succeeded, and the first refusal.
	// It fails with errUnaccounted unless the target says what became of every one.
	Check() (accepted int, err error)
	Commit() error
	Backout() error
	// Try finds out whether a remote queue would take a message, and leaves nothing there.
	Try(to xmitq.Address, persistence int32) error
	// Ping proves that the target still answers.
	Ping() error
	// Broken is closed when the connection has ended, and Err then says why.
	Broken() <-chan struct{}
	Err() error
	// Cut drops the connection, which backs out. Close backs out, says goodbye, and waits for what the driver started.
	Cut()
	Close()
}

// queueManager is a driver whose target has MQ's gets and inquiries.
type queueManager interface {
	driver
	// GetMarker removes a marker under syncpoint. Only 2033 means that it is not there.
	GetMarker(syncQueue string, id mq.ID) error
	PutMarker(syncQueue string, id mq.ID, text string, wait bool) error
	Inquire(to xmitq.Address) (farEnd, error)
	// IsProtected reports whether an open queue has a policy of Advanced Message Security.
	IsProtected(to xmitq.Address) bool
}

// errUnaccounted comes inside a refusal. Some of the puts may have been dropped.
var errUnaccounted = errors.New("MQSTAT does not account for every put")

func isRefusal(err error) bool { return mq.ReasonOf(err) != mq.OK }

// identity says whom a connection reached.
type identity struct {
	Address conf.Address `json:"address"`
	QMgr    string       `json:"qmgr"`
	QMgrID  string       `json:"qmgr_id"`
}

// dialer is how connections are made. Each field may be nil.
type dialer struct {
	network client.Network
	account *lockout.Account
	meter   *link.Meter
}

// dial connects to one address. ctx bounds only that. The driver is not to be used with an error.
func (by dialer) dial(ctx context.Context, config *conf.Channel, address conf.Address) (driver, error) {
	if config.IsAMQP() {
		return by.dialAMQP(ctx, config, address)
	}
	return by.dialMQ(ctx, config, address)
}
