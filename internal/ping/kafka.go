package ping

import (
	"cmp"
	"context"
	"errors"

	"github.com/zmqdr/zmqdr/internal/channel/driver"
	"github.com/zmqdr/zmqdr/internal/marker"
	"github.com/zmqdr/zmqdr/internal/mq"
)

const trialText = "a trial marker of zmqdr ping"

// chain tries Kafka's markers, under a key and a transactional id of its own. Each step has a new
// connection, so that it reads what the cluster holds and not what the driver remembers.
type chain struct {
	*Ping
	ctx    context.Context
	marker mq.ID // the one that is committed
}

// rehearse is [Ping.Full] for Kafka.
func (c *chain) rehearse() (failure error) {
	for _, step := range []struct {
		name string
		run  func() error
	}{
		{"commit a first marker to " + c.config().SyncQueue, c.commitFirst},
		{"show a commit to the next connection", c.showCommit},
		{"abort the transaction of an earlier connection, and refuse its late commit", c.fenceEarlier},
		{"remove the trial marker", c.remove},
	} {
		err := ErrSkipped
		if failure == nil {
			err = step.run()
			failure = err
		}
		c.Report(step.name, err)
	}
	return failure
}

func (c *chain) connected(use func(driver.Conn, marker.Queue) error) error {
	target, err := c.dial(c.ctx, c.config(), c.Network, nil)
	if err != nil {
		return err
	}
	defer target.Close()
	defer context.AfterFunc(c.ctx, target.Cut)()
	return use(target, target.(driver.Syncer).SyncQueue(c.config().SyncQueue, true))
}

func (c *chain) commitFirst() error {
	return c.connected(func(_ driver.Conn, q marker.Queue) (err error) {
		c.marker, err = marker.First(q, trialText)
		return err
	})
}

// swap writes the next marker, and calls then while its transaction is open.
func (c *chain) swap(then func(q marker.Queue, next mq.ID) error) error {
	return c.connected(func(target driver.Conn, q marker.Queue) error {
		next := c.newID()
		if err := inOrder(func() error { return q.Get(c.marker) }, func() error { return q.Put(next, trialText) }); err != nil {
			return err
		}
		if _, err := target.Check(); err != nil {
			return err
		}
		return then(q, next)
	})
}

// expect settles a swap as a channel would after a break.
func (c *chain) expect(end marker.Step, next mq.ID) error {
	return c.connected(func(_ driver.Conn, q marker.Queue) error {
		result := marker.Settle(q, c.marker, next)
		if result.End == marker.Committed {
			c.marker = next
		}
		if result.End != end {
			return cmp.Or(result.Err, errors.New("the markers show the wrong outcome, so a batch could be lost or arrive twice"))
		}
		return nil
	})
}

func (c *chain) showCommit() error {
	return c.swap(func(q marker.Queue, next mq.ID) error {
		return inOrder(q.Commit, func() error { return c.expect(marker.Committed, next) })
	})
}

func (c *chain) fenceEarlier() error {
	return c.swap(func(q marker.Queue, next mq.ID) error {
		if err := c.expect(marker.BackedOut, next); err != nil {
			return err
		}
		if q.Commit() == nil {
			return errors.New("a producer that was fenced could still commit, so a batch could arrive twice")
		}
		return nil
	})
}

func (c *chain) remove() error {
	return c.connected(func(_ driver.Conn, q marker.Queue) error {
		return inOrder(func() error { return q.Get(c.marker) }, q.Commit)
	})
}
