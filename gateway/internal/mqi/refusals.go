package mqi

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// refusalLog counts refusals by reason, and keeps a client in a loop from flooding the log.
type refusalLog struct {
	mu     sync.Mutex
	total  map[int]int64
	recent map[mq.Reason]int
	since  time.Time
}

const (
	refusalWindow    = 10 * time.Second
	refusalsInWindow = 20
)

// ofAccess is the refusals that the audit log gets, every one.
var ofAccess = []mq.Reason{mq.NotAuthorized, mq.UnknownChannelName, mq.SSLInitializationError, mq.QMgrNotAvailable}

// Refused records a refusal, or with no reason code a broken connection.
func (s *Site) Refused(err error, attributes ...any) {
	reason, l := mq.ReasonOf(err), &s.refusals
	l.mu.Lock()
	if l.total == nil {
		l.total = map[int]int64{}
	}
	if time.Since(l.since) > refusalWindow {
		l.recent, l.since = map[mq.Reason]int{}, time.Now()
	}
	l.recent[reason]++
	l.total[int(reason)]++
	n := l.recent[reason]
	l.mu.Unlock()
	if attributes = append(attributes, "error", err); slices.Contains(ofAccess, reason) {
		s.Audit.Info("refused", append(attributes, "reason", int(reason))...)
	}
	switch {
	case n > refusalsInWindow:
	case reason == mq.OK:
		s.Log.Warn("a connection was dropped", attributes...)
	default:
		s.Log.Warn("a call was refused", append(attributes, "reason", int(reason))...)
	}
}

// Refusals counts refused calls by reason code. Under 0 are connections that were dropped.
func (s *Site) Refusals() map[int]int64 {
	s.refusals.mu.Lock()
	defer s.refusals.mu.Unlock()
	return maps.Clone(s.refusals.total)
}
