package channel

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

// retryInquiryAfter spares a target that forbids inquiries a stream of authority failures.
const retryInquiryAfter = 30 * time.Second

// refusal is a remote queue that takes no messages for now. Other queues' messages go past its own.
type refusal struct {
	backoff
	retryAt time.Time
}

// openAddresses finds faults of set-up before any message is routed into one.
func (s *session) openAddresses() error {
	def := s.definition.Load()
	if def == s.opened {
		return nil
	}
	s.opened = def
	for _, address := range def.addresses {
		if err := s.target.Open(address); err != nil {
			if err := s.refuse(address, err); err != nil {
				return err
			}
		}
	}
	return nil
}

// refuse sets an address aside if cause is the target's refusal. Otherwise it returns cause.
func (s *session) refuse(address xmitq.Address, cause error) error {
	if mq.ReasonOf(cause) == mq.OK {
		return cause
	}
	r := s.refusals[address]
	if r == nil {
		r = &refusal{}
		s.refusals[address] = r
		// A queue that is nearly full refuses and recovers many times a second.
		if time.Since(s.Status().Remotes[address].Returned) > newCauseLogAfter {
			s.log.Warn("a remote queue takes no messages and will be retried", "remote_queue", address.Queue, "error", cause)
		}
	}
	r.retryAt = time.Now().Add(r.next())
	s.changeRemote(address, func(remote *Remote) { remote.Refusal = cause.Error() })
	return nil
}

func (s *session) accept(address xmitq.Address) {
	delete(s.refusals, address)
	s.changeRemote(address, func(remote *Remote) { remote.Refusal, remote.Returned = "", time.Now() })
}

// retryRefused offers each remote queue that is due its first message, alone, or else a trial.
func (s *session) retryRefused() error {
	for address, r := range s.refusals {
		if time.Now().Before(r.retryAt) {
			continue
		}
		taken, err := s.send(xmitq.Selector{Skip: func(a xmitq.Address) bool { return a != address }}, 1)
		if taken == 0 && err == nil {
			if slices.Contains(s.opened.addresses, address) {
				err = s.target.Try(address)
			}
			if err == nil {
				s.accept(address)
			} else {
				err = s.refuse(address, err)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) delivered(messages []*xmitq.Message) {
	s.window.committed(len(messages))
	if address := messages[0].Address; s.refusals[address] != nil {
		s.accept(address)
	}
	if !s.config.WatchRemote {
		return
	}
	// Counted until the next look, or every message in between would chase one stale figure.
	counts := map[xmitq.Address]int{}
	for _, m := range messages {
		counts[m.Address]++
	}
	for _, address := range s.opened.addresses {
		if n := counts[address]; n > 0 {
			s.changeRemote(address, func(remote *Remote) { remote.Depth += n })
		}
	}
}

// blame deals with the refusal of one message.
func (s *session) blame(m *xmitq.Message, cause error) error {
	if reason := mq.ReasonOf(cause); reason.Condemns() {
		err := s.bury(m, reason)
		if err == nil {
			s.log.Error("a message that its target can never accept was dead-lettered",
				"msg_id", m.Descriptor.MsgID, "remote_queue", m.Address.Queue, "error", cause)
			return nil
		}
		cause = fmt.Errorf("%w, and it cannot be dead-lettered: %w", cause, err)
	}
	s.window.size = s.window.most
	return s.refuse(m.Address, cause)
}

func (s *session) bury(m *xmitq.Message, reason mq.Reason) error {
	defer s.unit.Release()
	if !s.unit.Claim(m) {
		return nil // it has just expired
	}
	body := m.Open()
	defer body.Close()
	descriptor := m.Descriptor
	header := descriptor.Bury(reason, m.Address.Queue, m.Address.QMgr, time.Now())
	err := s.unit.Put(&xmitq.Put{
		To: xmitq.Target{Queue: s.store.Queue(mq.DeadLetterQueue)}, Descriptor: descriptor, Origin: m.Origin,
		Body: io.MultiReader(bytes.NewReader(header), body), Size: len(header) + m.Size,
	})
	if err == nil {
		err = s.unit.Commit()
	}
	if err == nil {
		s.DeadLetters.Add(1)
	}
	return err
}

func (s *session) lookAtFarEnd() error {
	if !s.config.WatchRemote || time.Since(s.lastLook) < lookEvery/2 {
		return nil
	}
	s.lastLook = time.Now()
	for _, address := range s.opened.addresses {
		if time.Since(s.unseenAt[address]) < retryInquiryAfter || s.refusals[address] != nil {
			continue
		}
		depth, readers, err := s.qmgr.Inquire(address)
		if err != nil && mq.ReasonOf(err) == mq.OK {
			return err
		}
		s.changeRemote(address, func(remote *Remote) {
			if remote.Seen, remote.Depth, remote.Readers, remote.Unseen = err == nil, depth, readers, ""; err != nil {
				remote.Unseen, s.unseenAt[address] = err.Error(), time.Now()
			}
		})
	}
	return nil
}
