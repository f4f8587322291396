package channel

import (
	"context"
	"fmt"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

const (
	batchBytes = 4 << 20                // a batch ends with the message that reaches this
	lookEvery  = 500 * time.Millisecond // how often an idle channel with watch_remote looks at its remote queues
)

// session is a channel's time on one connection.
type session struct {
	*Channel
	target driver
	qmgr   queueManager // target, or nil for AMQP
	config *conf.Channel
	unit   *xmitq.Unit
	window window

	refusals  map[xmitq.Address]*refusal
	opened    *definition // whose addresses have been opened
	lastHeard time.Time
	lastLook  time.Time
	unseenAt  map[xmitq.Address]time.Time
}

func newSession(c *Channel, target driver, config *conf.Channel) *session {
	s := &session{
		Channel: c, target: target, config: config, unit: c.store.Begin(), window: window{config.BatchSize, config.BatchSize},
		refusals: map[xmitq.Address]*refusal{}, unseenAt: map[xmitq.Address]time.Time{}, lastHeard: time.Now(),
	}
	s.qmgr, _ = target.(queueManager)
	return s
}

// drain sends batches until ctx ends or the connection fails.
func (s *session) drain(ctx context.Context) error {
	s.publish(func(status *Status) { status.Remotes = nil })
	if s.config.SyncQueue != "" {
		if err := s.findMarker(); err != nil {
			return err
		}
	}
	if err := s.chores(); err != nil {
		return err
	}
	s.setState(Running, "")
	s.log.Info("channel is running", "address", s.target.Identity().Address, "qmgr", s.target.Identity().QMgr)
	idle := time.NewTimer(0)
	defer idle.Stop()
	for ctx.Err() == nil {
		arrival := s.Queue.Arrival()
		taken, err := s.send(xmitq.Selector{Skip: func(a xmitq.Address) bool { return s.refusals[a] != nil }}, s.window.size)
		if err == nil {
			err = s.chores()
		}
		if err != nil {
			return err
		}
		if taken > 0 {
			continue
		}
		idle.Reset(s.untilNextChore())
		select {
		case <-arrival:
		case <-idle.C:
		case <-s.redefined:
		case <-ctx.Done():
		case <-s.target.Broken():
			return s.target.Err()
		}
	}
	return nil
}

// chores is what the channel does between batches.
func (s *session) chores() error {
	for _, chore := range [...]func() error{s.openAddresses, s.retryRefused, s.lookAtFarEnd, s.pingIfQuiet} {
		if err := chore(); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) untilNextChore() time.Duration {
	wait := s.untilPing()
	if s.config.WatchRemote {
		wait = min(wait, lookEvery)
	}
	for _, r := range s.refusals {
		wait = min(wait, time.Until(r.retryAt))
	}
	return wait
}

func (s *session) untilPing() time.Duration { return s.config.Timeout/3 - time.Since(s.lastHeard) }

// pingIfQuiet finds a silent peer, which the negotiated heartbeat would take minutes to do.
func (s *session) pingIfQuiet() error {
	if s.untilPing() > 0 {
		return nil
	}
	s.lastHeard = time.Now()
	return s.target.Ping()
}

// send makes one attempt at a batch of at most limit messages, and returns how many it took.
func (s *session) send(from xmitq.Selector, limit int) (taken int, err error) {
	defer s.unit.Release()
	messages, err := s.take(from, limit)
	if len(messages) == 0 || err != nil {
		return 0, err
	}
	for i, m := range messages {
		if i > 0 && m.Address == messages[i-1].Address {
			continue
		}
		if err := s.target.Open(m.Address); err != nil {
			return len(messages), s.refuse(m.Address, err)
		}
	}
	b := s.newBatch(messages, limit == 1)
	end, err := s.carry(b, firstStep(false, b.doubt.SyncQueue != ""))
	s.lastHeard = time.Now()
	switch reason := mq.ReasonOf(b.err); {
	case err != nil:
	case end == deleteBatch:
		s.delivered(messages)
	case end == stayInDoubt:
		err = fmt.Errorf("commit: %w", b.err)
	case b.at == swapMarkers:
		err = fmt.Errorf("swap markers on sync queue %s: %w", b.doubt.SyncQueue, b.err)
	case b.careful:
		err = s.blame(messages[0], b.err)
	default:
		s.window.refused(len(messages), b.accepted, reason == mq.SyncpointLimitReached)
	}
	return len(messages), err
}

func (s *session) take(from xmitq.Selector, limit int) (messages []*xmitq.Message, err error) {
	from.After = &xmitq.Cursor{}
	for size := 0; len(messages) < limit && size < batchBytes; {
		m, err := s.unit.Take(s.Queue, from)
		if m == nil {
			return messages, err
		}
		messages, size = append(messages, m), size+m.Size
	}
	return messages, nil
}
