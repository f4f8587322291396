package channel

import (
	"cmp"
	"fmt"
	"time"

	"github.com/zmqdr/zmqdr/internal/channel/driver"
	"github.com/zmqdr/zmqdr/internal/marker"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

// This file deals with remote queues that refuse, as refusals.go decides.

// A message is convicted if, this many times over, the queue takes a trial and then refuses the message.
const experimentRounds = 3

// mostControls bounds the waiting messages that are tried in place of a trial that is refused.
const mostControls = 10

// openAddresses finds faults of set-up before any message is routed into one.
func (s *session) openAddresses() error {
	def := s.channel.definition.Load()
	if def == s.opened {
		return nil
	}
	s.opened = def
	for _, address := range def.addresses {
		a := s.refusals.queues[address]
		if a != nil && !a.unnamed {
			continue // its retry will open it
		}
		s.refusals.remove(address)
		if _, err := s.open(address); err != nil {
			return err
		}
	}
	s.publishUnnamed("")
	return nil
}

// open sets a queue aside if the target will not open it. An error ends the connection.
func (s *session) open(address xmitq.Address) (opened bool, err error) {
	err = s.target.Open(address)
	if driver.IsRefusal(err) {
		s.setAside(address, err, true)
	}
	return accepted(err)
}

func (s *session) setAside(address xmitq.Address, cause error, atOpen bool) {
	unnamed, known := !s.opened.named[address], s.refusals.queues[address] != nil
	s.refusals.add(address, unnamed, atOpen, cause, s.window.usual, time.Now())
	// A queue that is nearly full refuses and recovers many times a second, and dead replies come
	// by the thousand.
	if !known {
		s.refusalLog.Do(func() {
			s.log.Warn("a remote queue takes no messages and will be retried", "remote_queue", address.Queue, "error", cause)
		})
	}
	if unnamed {
		s.publishUnnamed(address.Queue + " is refused: " + cause.Error())
	} else {
		s.channel.changeRemote(address, func(r *Remote) { r.Refusal = cause.Error() })
	}
}

func (s *session) publishUnnamed(latest string) {
	s.channel.publish(func(status *Status) {
		status.Unnamed, status.UnnamedRefusal = s.refusals.unnamed, cmp.Or(latest, status.UnnamedRefusal)
	})
}

// markAvailable lets routing choose a queue again.
func (s *session) markAvailable(address xmitq.Address) {
	if s.channel.Status().Remotes[address].Refusal != "" {
		s.channel.changeRemote(address, func(r *Remote) { r.Refusal, r.Returned = "", time.Now() })
	}
}

// takeBack returns a queue's messages to the channel's own batches.
func (s *session) takeBack(address xmitq.Address) {
	s.refusals.remove(address)
	s.markAvailable(address)
	s.publishUnnamed("")
}

// retryOne makes one attempt at a queue that is set aside, if one is due. busy says that other
// messages are waiting.
func (s *session) retryOne(busy bool) (tried bool, err error) {
	began := time.Now()
	address, a := s.refusals.due(began)
	if a == nil {
		return false, nil
	}
	err = s.retry(address, a)
	// An offer costs an idle channel nothing. An open always counts, since it can hold the
	// connection for seconds.
	if a = s.refusals.queues[address]; a != nil && a.cause != nil && (busy || a.chore != offerAgain) {
		s.refusals.wasted(a.chore, time.Since(began), time.Now())
	}
	return true, err
}

func only(address xmitq.Address) xmitq.Selector {
	return xmitq.Selector{After: &xmitq.Cursor{}, Due: true, Skip: func(other xmitq.Address) bool { return other != address }}
}

func (s *session) retry(address xmitq.Address, a *aside) error {
	defer s.unit.Release()
	messages, _, err := s.take(only(address), &a.window, nil)
	switch {
	case err != nil:
		return err
	case len(messages) == 0 && (a.cause == nil || !s.opened.named[address]):
		s.takeBack(address)
		return nil
	}
	opened, err := s.open(address)
	delivered, caughtUp := false, len(messages) < a.window.size || a.window.size >= s.window.usual
	if opened && len(messages) == 0 {
		return s.tryEmpty(address, a)
	}
	if opened {
		delivered, err = s.send(messages, &a.window)
	}
	s.unit.Release()
	switch now := s.refusals.queues[address]; {
	case delivered && caughtUp:
		s.takeBack(address)
	case delivered:
		s.refusals.recovering(a)
		s.markAvailable(address)
	case err == nil && now != nil && now.isDead(s.config.DeadLetterUnknownAfter, time.Now()):
		s.buryAll(address)
	}
	return err
}

// tryEmpty finds out whether a named queue with no message waiting is back, so that routing may
// choose it again. A trial put can fire a trigger, so one is made only where a put was refused.
func (s *session) tryEmpty(address xmitq.Address, a *aside) (err error) {
	if a.chore == offerAgain {
		err = driver.Try(s.target, address, mq.PersistenceAsQDef)
	}
	switch {
	case driver.IsRefusal(err):
		s.setAside(address, err, false)
	case err != nil:
		return err
	default:
		s.takeBack(address)
	}
	return nil
}

// blame deals with the refusal of a batch of one message.
func (s *session) blame(m *xmitq.Message, b *batch) (err error) {
	cause, refusal := b.Err, driver.RefusalIn(b.Err)
	guilty := refusal.Fault == driver.Message
	if refusal.Fault == driver.Unclear && s.refusals.suspects.isDue(m.Token(), refusal.Reason, time.Now()) {
		if guilty, err = s.experiment(m, b); err != nil || !guilty && !driver.IsRefusal(b.Err) {
			return err
		}
	}
	if guilty {
		if err = s.buryOne(m, cause); err == nil {
			if a := s.refusals.queues[m.Address]; a != nil {
				s.refusals.recovering(a)
			}
			return nil
		}
		cause = fmt.Errorf("%w, and it cannot be dead-lettered: %w", cause, err)
	}
	s.window.size = s.window.usual // the other queues are not to blame
	s.setAside(m.Address, cause, false)
	return nil
}

// experiment tells a message's fault from its queue's, where the reason code does not. Each trial comes
// before an offer, so a condition that has just passed lets the message through instead of convicting it.
// b is left as the last offer.
func (s *session) experiment(m *xmitq.Message, b *batch) (guilty bool, err error) {
	reason, at := driver.RefusalIn(b.Err).Reason, b.At
	for range experimentRounds {
		if passed, err := s.control(m, at); !passed {
			return false, err
		}
		if !s.unit.Claim(m) {
			return false, nil // an operator has taken it, or it has expired
		}
		*b = *s.newBatch([]*xmitq.Message{m}, true)
		if _, err := s.attempt(b); err != nil || driver.RefusalIn(b.Err).Reason != reason {
			return false, err
		}
	}
	s.refusals.suspects.convict(reason, time.Now())
	return true, nil
}

// control does, without m, what was refused with it.
func (s *session) control(m *xmitq.Message, refusedAt marker.Step) (passed bool, err error) {
	if refusedAt == marker.Commit && s.config.SyncQueue == "" {
		// A commit with no marker in it would prove nothing, so here alone the next message may overtake.
		return s.tryOthers(m, func(other *xmitq.Message) (bool, error) {
			if !s.unit.Claim(other) {
				return false, nil
			}
			return s.attempt(s.newBatch([]*xmitq.Message{other}, true))
		})
	}
	passed, err = accepted(driver.Try(s.target, m.Address, m.Descriptor.Persistence))
	if !passed && err == nil { // an exit that checks content refuses an empty trial too
		passed, err = s.tryOthers(m, func(other *xmitq.Message) (bool, error) {
			refusal := s.target.Put(other, true)
			return accepted(cmp.Or(s.target.Backout(), refusal))
		})
	}
	if passed && refusedAt == marker.Commit {
		return s.attempt(s.newBatch(nil, true)) // the markers alone
	}
	return passed, err
}

// accepted parts a refusal from the end of the connection.
func accepted(err error) (bool, error) {
	if driver.IsRefusal(err) {
		return false, nil
	}
	return err == nil, err
}

// tryOthers offers the messages behind m in turn, until one is taken.
func (s *session) tryOthers(m *xmitq.Message, offer func(*xmitq.Message) (bool, error)) (taken bool, err error) {
	behind := only(m.Address)
	behind.Match = func(other *xmitq.Message) bool { return other.Token() != m.Token() }
	for range mostControls {
		other, err := s.channel.Queue.Browse(behind)
		if other == nil {
			return false, err
		}
		if taken, err := offer(other); taken || err != nil {
			return taken, err
		}
	}
	return false, nil
}
