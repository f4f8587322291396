package channel

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

const (
	// openingTime ends a batch that has spent this long on opens that failed.
	openingTime = 10 * time.Millisecond
)

// session is a channel's time on one connection.
type session struct {
	*Channel
	target driver
	qmgr   queueManager // target, or nil for AMQP
	config *conf.Channel
	unit   *xmitq.Unit
	window window
	counts countCheck

	opened        *definition // whose addresses have been opened
	unseenAt      map[xmitq.Address]time.Time
	lastHeard     time.Time
	lastLook      time.Time
	refusalLogged time.Time
}

func newSession(c *Channel, target driver, config *conf.Channel) *session {
	s := &session{
		Channel: c, target: target, config: config, unit: c.store.Begin(),
		window:   window{size: config.BatchSize, usual: config.BatchSize, most: config.BatchSize},
		unseenAt: map[xmitq.Address]time.Time{}, lastHeard: time.Now(),
	}
	if s.qmgr, _ = target.(queueManager); config.BatchesGrow() {
		s.window.most = largestBatch
	}
	return s
}

// drain sends batches until ctx ends or the connection fails.
func (s *session) drain(ctx context.Context) error {
	s.refusals.keepUnknown()
	s.publish(func(status *Status) { status.Remotes, status.Warnings = nil, nil })
	if s.config.SyncQueue != "" {
		if err := s.findMarker(); err != nil {
			return err
		}
	}
	if err := s.betweenBatches(); err != nil {
		return err
	} else if err := s.SetSwung(false); err != nil {
		return err
	}
	s.attempted.Store(true)
	s.setState(Running, "")
	s.log.Info("channel is running", "address", s.target.Identity().Address, "qmgr", s.target.Identity().QMgr)
	idle := time.NewTimer(0)
	defer idle.Stop()
	for ctx.Err() == nil {
		arrival := s.Queue.Arrival()
		if worked, err := s.work(); err != nil {
			return err
		} else if worked {
			continue
		}
		s.window.backToUsual()
		idle.Reset(s.untilNextWork())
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

// work sends one batch and makes one retry. It returns false only if there was nothing to do.
func (s *session) work() (worked bool, err error) {
	resting := time.Now().Before(s.refusals.rests[openNew])
	busy, err := s.sendWaiting(resting)
	if err == nil && resting && !busy {
		worked, err = s.sendWaiting(false)
	}
	if err != nil {
		return false, err
	}
	retried, err := s.retryOne(busy)
	if err != nil {
		return false, err
	}
	return busy || worked || retried, s.betweenBatches()
}

func (s *session) betweenBatches() error {
	for _, task := range [...]func() error{s.openAddresses, s.lookAtFarEnd, s.pingIfQuiet} {
		if err := task(); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) untilNextWork() time.Duration {
	wait := min(s.untilPing(), time.Until(s.refusals.dueAt))
	if s.config.WatchRemote {
		wait = min(wait, lookEvery)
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

// sendWaiting makes one attempt at a batch for the queues that are not set aside, and reports whether it found any.
// With onlyOpen, it also passes over the strays that it has not yet opened.
func (s *session) sendWaiting(onlyOpen bool) (found bool, err error) {
	defer s.unit.Release()
	var wasted time.Duration
	from := xmitq.Selector{After: &xmitq.Cursor{}, Skip: func(a xmitq.Address) bool {
		return s.refusals.queues[a] != nil || (onlyOpen || wasted >= openingTime) && !s.opened.named[a] && !s.target.IsOpen(a)
	}}
	messages, err := s.take(from, s.window.size, func(address xmitq.Address) (bool, error) {
		began := time.Now()
		opened, err := s.open(address)
		if !opened {
			wasted += max(time.Since(began), leastCost)
			s.refusals.wasted(openNew, wasted, time.Now())
		}
		return opened, err
	})
	if len(messages) == 0 || err != nil {
		return wasted > 0, err
	}
	_, err = s.send(messages, &s.window)
	return true, err
}

// take takes the messages of a batch. open, if given, is called for each new address, and from must skip one that it refuses.
func (s *session) take(from xmitq.Selector, limit int, open func(xmitq.Address) (bool, error)) (messages []*xmitq.Message, err error) {
	for size := 0; len(messages) < limit && size < s.window.bytes(); {
		m, err := s.Queue.Browse(from)
		if m == nil {
			return messages, err
		}
		if open != nil && (len(messages) == 0 || m.Address != messages[len(messages)-1].Address) {
			if opened, err := open(m.Address); err != nil {
				return nil, err
			} else if !opened {
				continue
			}
		}
		if s.unit.Claim(m) {
			messages, size = append(messages, m), size+m.Size
		}
	}
	return messages, nil
}

// send offers the target a batch, and changes the window that sized it by the outcome.
func (s *session) send(messages []*xmitq.Message, w *window) (delivered bool, err error) {
	b := s.newBatch(messages, w.size == 1 || s.counts.synchronous())
	delivered, err = s.attempt(b)
	switch {
	case err != nil:
	case delivered:
		w.fitToLink(len(messages), time.Since(b.doubt.Since), b.roundTrip, s.config.Timeout/5)
		w.committed(len(messages))
		s.counts.committed(b.synchronous)
		s.countAtFarEnd(messages)
	case errors.Is(b.err, errUnaccounted):
		s.log.Warn("a batch was backed out and will be sent synchronously", "error", b.err)
		if w.backToUsual(); s.counts.disagreed() {
			s.warn("the target's MQSTAT does not account for asynchronous puts, so each put waits for its answer")
		}
	case b.synchronous && len(messages) == 1:
		err = s.blame(messages[0], b)
	default:
		w.refused(len(messages), b.accepted, mq.ReasonOf(b.err))
	}
	return delivered, err
}

// warn shows something that is not a failure, for as long as this connection lasts.
func (s *session) warn(text string) {
	if !slices.Contains(s.Status().Warnings, text) {
		s.log.Warn(text)
		s.publish(func(status *Status) { status.Warnings = append(slices.Clip(status.Warnings), text) })
	}
}
