package mqi

import (
	"maps"
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// refusalLog counts refusals by reason, and keeps a client in a loop from flooding the log.
type refusalLog struct {
	mu     sync.Mutex
	total  map[int]int64
	limits map[mq.Reason]*rate.Limiter
}

// The log takes a burst of each reason, and then a few a second.
const loggedAtOnce, loggedEachSecond = 20, 2

// count reports whether the refusal is one to log.
func (l *refusalLog) count(reason mq.Reason) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.limits[reason] == nil {
		l.limits[reason] = rate.NewLimiter(loggedEachSecond, loggedAtOnce)
	}
	l.total[int(reason)]++
	return l.limits[reason].Allow()
}

// ofAccess is the refusals that the audit log gets, every one.
var ofAccess = []mq.Reason{mq.NotAuthorized, mq.UnknownChannelName, mq.SSLInitializationError, mq.QMgrNotAvailable}

// Refused records a refusal, or with no reason code a broken connection.
func (s *Site) Refused(err error, attributes ...any) {
	reason := mq.ReasonOf(err)
	logged := s.refusals.count(reason)
	attributes = append(attributes, "error", err)
	if slices.Contains(ofAccess, reason) {
		s.Audit.Info("refused", append(attributes, "reason", int(reason))...)
	}
	switch {
	case !logged:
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
