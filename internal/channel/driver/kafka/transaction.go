package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zmqdr/zmqdr/internal/channel/driver"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

const (
	idPrefix = "zmqdr."
	// The longest is the default of the broker's transaction.max.timeout.ms.
	shortestTransaction, longestTransaction = 5 * time.Second, 15 * time.Minute
)

// producer holds the channel's transactional id. Its first record fences all earlier holders.
type producer struct {
	*kgo.Client
	// marker is the one that is committed. No other producer can change it without fencing this one.
	marker mq.ID
	// began is the id and epoch of the open transaction. After some errors the library renews them
	// unasked, which aborts the transaction, and sends again only what was not yet acknowledged.
	began [2]int64
}

// unit is a unit of work. Its records wait here until they are checked, so that a batch which
// we refuse ourselves leaves no aborted records.
type unit struct {
	unsent []*kgo.Record
	begun  bool   // Kafka may have some of its records
	swap   *mq.ID // the marker that it leaves, if it changes that; zero for none
}

func (c *conn) startProducer() error {
	started, err := kgo.NewClient(slices.Concat(c.options, []kgo.Opt{
		kgo.TransactionalID(idPrefix + c.from.Name + "." + c.syncTopic),
		kgo.TransactionTimeout(min(max(c.config.Timeout, shortestTransaction), longestTransaction)),
		kgo.ManualFlushing(), kgo.RecordPartitioner(partitioner),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return int32(max(c.limitOf(topic), 512)) }), // the library's least
	})...)
	if err == nil {
		c.producer = &producer{Client: started}
	}
	return err
}

func (c *conn) dropProducer() {
	if c.producer != nil {
		c.producer.Close()
	}
	c.producer, c.unit = nil, unit{}
}

func (c *conn) Put(m *xmitq.Message, wait bool) error {
	if err := c.Open(m.Address); err != nil {
		return err
	}
	r, err := c.recordOf(m)
	if err != nil {
		return err
	}
	if size := leastSize(r); size > c.limitOf(r.Topic) {
		_, err := c.inspect(r.Topic) // the limit may have been raised
		if err == nil && size <= c.limitOf(r.Topic) {
			return c.Put(m, wait)
		}
		return classed(r.Topic, cmp.Or(err, fmt.Errorf("its limit is %d bytes, and the record has %d: %w", c.limitOf(r.Topic), size, kerr.MessageTooLarge)))
	}
	c.unit.unsent = append(c.unit.unsent, r)
	if wait {
		_, err = c.Check()
	}
	return err
}

// send writes records in the transaction, and returns what became of each.
func (c *conn) send(records ...*kgo.Record) ([]error, error) {
	if c.producer == nil {
		if err := c.startProducer(); err != nil {
			return nil, err
		}
	}
	ctx, cancel := c.deadline()
	defer cancel()
	if !c.unit.begun {
		// This is the fence. BeginTransaction would do it too, but with no deadline.
		id, epoch, err := c.producer.ProducerID(ctx)
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		c.producer.began = [2]int64{id, int64(epoch)}
		if err := c.producer.BeginTransaction(); err != nil {
			return nil, err
		}
		c.unit.begun = true
	}
	outcomes := make([]error, len(records))
	for i, r := range records {
		c.producer.Produce(c.life, r, func(_ *kgo.Record, err error) { outcomes[i] = err })
	}
	if err := c.producer.Flush(ctx); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return outcomes, nil
}

func (c *conn) Check() (accepted int, err error) {
	records := c.unit.unsent
	c.unit.unsent = nil
	if len(records) == 0 {
		return 0, nil
	}
	outcomes, err := c.send(records...)
	if err != nil {
		return 0, broken("write to Kafka", err)
	}
	// One refusal can fail the transaction's other records too, so it counts before their errors.
	var refusal, failure error
	for i, outcome := range outcomes {
		switch topic := records[i].Topic; {
		case topic == c.syncTopic:
			failure = cmp.Or(failure, c.markerError(outcome))
		case outcome == nil:
			accepted++
		case refusal == nil:
			if failure = classed(topic, outcome); driver.IsRefusal(failure) {
				refusal = failure
			}
		}
	}
	return accepted, cmp.Or(refusal, failure)
}

// Commit never refuses: after any failure, only the marker can say what happened.
func (c *conn) Commit() error {
	if _, err := c.Check(); err != nil {
		return broken("commit", err)
	}
	swap := c.unit.swap
	if err := c.endTransaction(kgo.TryCommit); err != nil {
		return broken("commit", err)
	}
	if swap != nil {
		c.producer.marker = *swap
	}
	c.units++
	return nil
}

// Backout gives up a producer that has written, and what was known of the topics, since a
// refusal may have come from a change to either.
func (c *conn) Backout() error {
	if c.unit.begun {
		_ = c.endTransaction(kgo.TryAbort) // failing that, the next producer's fence aborts it
		c.dropProducer()
		clear(c.open)
	}
	c.unit = unit{}
	return c.Err()
}

func (c *conn) endTransaction(how kgo.TransactionEndTry) error {
	begun := c.unit.begun
	c.unit = unit{}
	if !begun {
		return nil
	}
	ctx, cancel := c.deadline()
	defer cancel()
	if how == kgo.TryCommit {
		id, epoch, err := c.producer.ProducerID(ctx)
		if err != nil || c.producer.began != [2]int64{id, int64(epoch)} {
			return cmp.Or(context.Cause(ctx), err, errors.New("the transaction was aborted under way"))
		}
	}
	if err := c.producer.EndTransaction(ctx, how); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}
