package channel

import (
	"time"

	"github.com/zmqdr/zmqdr/internal/channel/driver"
	"github.com/zmqdr/zmqdr/xmitq"
)

const (
	lookEvery = 500 * time.Millisecond // how often an idle channel with watch_remote looks at its remote queues
	// retryInquiryAfter spares a target that forbids inquiries a stream of authority failures.
	retryInquiryAfter = 30 * time.Second
)

func (s *session) lookAtFarEnd() error {
	if !s.config.WatchRemote || time.Since(s.lastLook) < lookEvery/2 {
		return nil
	}
	s.lastLook = time.Now()
	for _, address := range s.opened.addresses {
		if a := s.refusals.queues[address]; time.Since(s.unseenAt[address]) < retryInquiryAfter || a != nil && a.cause != nil {
			continue
		}
		seen, err := s.target.(driver.Inquirer).Inquire(address)
		if err != nil && !driver.IsRefusal(err) {
			return err
		}
		s.channel.changeRemote(address, func(r *Remote) {
			r.Seen, r.Depth, r.Readers, r.Unseen = err == nil, seen.Depth, seen.Readers, ""
			r.WasEmpty = seen.Depth == 0
			r.Unread = err == nil && s.config.WatchReaders && seen.Readers == 0 && !seen.Triggered
			if err != nil {
				r.Unseen, s.unseenAt[address] = err.Error(), time.Now()
			}
		})
	}
	return nil
}

// countAtFarEnd adds delivered messages to the depths last seen, or every message until the next
// look would chase one stale figure.
func (s *session) countAtFarEnd(messages []*xmitq.Message) {
	if !s.config.WatchRemote {
		return
	}
	counts := map[xmitq.Address]int{}
	for _, m := range messages {
		counts[m.Address]++
	}
	for address, n := range counts {
		if s.opened.named[address] {
			s.channel.changeRemote(address, func(r *Remote) { r.Depth += n })
		}
	}
}
