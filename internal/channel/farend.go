package channel

import (
	"time"

	"github.com/zmqdr/zmqdr/xmitq"
)

const (
	lookEvery = 500 * time.Millisecond // how often an idle channel with watch_remote looks at its remote queues
	// retryInquiryAfter spares a target that forbids inquiries a stream of authority failures.
	retryInquiryAfter = 30 * time.Second
)

// farEnd is what an inquiry tells of a remote queue.
type farEnd struct {
	depth, readers int
	triggered      bool // a put starts its reader
}

func (s *session) lookAtFarEnd() error {
	if !s.config.WatchRemote || time.Since(s.lastLook) < lookEvery/2 {
		return nil
	}
	s.lastLook = time.Now()
	for _, address := range s.opened.addresses {
		if a := s.refusals.queues[address]; time.Since(s.unseenAt[address]) < retryInquiryAfter || a != nil && a.cause != nil {
			continue
		}
		seen, err := s.qmgr.Inquire(address)
		if err != nil && !isRefusal(err) {
			return err
		}
		s.changeRemote(address, func(remote *Remote) {
			remote.Seen, remote.Depth, remote.Readers, remote.Unseen = err == nil, seen.depth, seen.readers, ""
			remote.Unread = err == nil && s.config.WatchReaders && seen.readers == 0 && !seen.triggered
			if err != nil {
				remote.Unseen, s.unseenAt[address] = err.Error(), time.Now()
			}
		})
	}
	return nil
}

// countAtFarEnd adds delivered messages to the depths last seen, or every message until the next look would chase one stale figure.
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
			s.changeRemote(address, func(remote *Remote) { remote.Depth += n })
		}
	}
}
