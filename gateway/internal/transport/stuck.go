package transport

import (
	"errors"
	"fmt"
	"time"

	"github.com/zmqdr/zmqdr/xmitq"
)

// stuckAfter is longer than a new put waits for the store's database, since that one can be refused.
const stuckAfter = 12 * time.Second

// watchCall starts a call's clock, if the store is in a database.
func (c *Conversation) watchCall() {
	if c.stuck != nil {
		c.stuck.Reset(stuckAfter)
	}
}

func (c *Conversation) unwatchCall() {
	if c.stuck != nil {
		c.stuck.Stop()
	}
}

// hangUpIfStuck frees an application whose call waits for a database that is away. The call may yet
// take effect, so it cannot be refused. A broken connection is how MQ says that an outcome is unknown.
func (c *Conversation) hangUpIfStuck() {
	if c.activity.Load() != inCall {
		return
	}
	site := c.Socket.server.Site
	cause := site.Store.Writable()
	if !errors.Is(cause, xmitq.ErrAway) {
		c.watchCall()
		return
	}
	site.Refused(fmt.Errorf("a call that may yet take effect has waited for %s, so its connection is closed: %w", stuckAfter, cause))
	c.Socket.close()
}
