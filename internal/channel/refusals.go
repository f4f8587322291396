package channel

import (
	"time"

	"github.com/zmqdr/zmqdr/internal/channel/driver"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/remote"
	"github.com/zmqdr/zmqdr/xmitq"
)

// This file decides when to try again a remote queue that refuses, and whom to blame. It does no
// I/O and reads no clock.

const (
	firstOffer          = 2 * time.Millisecond // an eager reader makes room in about this time
	longestUnnamedOffer = 30 * time.Second
	// A failed attempt rests its kind of work for restFactor times as long as it took, or as leastCost.
	restFactor = 9
	leastCost  = time.Millisecond
	// suspectFor is how long a message must be refused for an unclear reason before the experiment
	// that can convict it.
	suspectFor = 10 * time.Second
	// precedentHolds is how long after one conviction a message with the same reason code is tried
	// without that delay.
	precedentHolds = time.Minute
	mostSuspects   = 10_000
)

// chore is a kind of work that may be wasted. Each has its own budget of time, so none holds up another.
type chore int

const (
	offerAgain    chore = iota // to a queue that refused a put
	reopenNamed                // a queue that the routing file names and the target would not open
	reopenUnnamed              // likewise, for a queue that only a message names
	openNew                    // the first open of a queue that only a message names
	chores
)

// aside is a remote queue whose messages are kept out of the channel's batches. They get
// batches of their own, which grow while the queue takes them, until it has caught up.
type aside struct {
	unnamed bool // the routing file does not name it, as with the address of a reply
	window  window
	cause   error // of the last attempt's refusal; nil if that attempt succeeded
	chore   chore
	pause   time.Duration
	retryAt time.Time

	unknownSince time.Time // zero unless the target says that there is no such queue
}

// refusals is the queues that one channel has set aside.
type refusals struct {
	queues   map[xmitq.Address]*aside
	unnamed  int
	suspects suspects
	rests    [chores]time.Time // when each may be done again
	dueAt    time.Time         // no retry is due before this
}

// add records a refusal and returns the queue's entry.
func (r *refusals) add(address xmitq.Address, unnamed, atOpen bool, cause error, usual int, now time.Time) *aside {
	a := r.queues[address]
	if a == nil || a.unnamed != unnamed {
		r.remove(address)
		a = &aside{unnamed: unnamed, window: window{size: 1, usual: usual, most: usual}}
		r.queues[address] = a
		if unnamed {
			r.unnamed++
		}
	}
	first, longest := firstOffer, remote.LongestRetry
	switch {
	case !atOpen:
		a.chore = offerAgain
	case unnamed:
		a.chore, first, longest = reopenUnnamed, remote.LongestRetry, longestUnnamedOffer
	default:
		a.chore, first = reopenNamed, remote.FirstRetry
	}
	if driver.RefusalIn(cause).Fault != driver.NoDestination {
		a.unknownSince = time.Time{}
	} else if a.unknownSince.IsZero() {
		a.unknownSince = now
	}
	a.cause = cause
	a.pause = min(max(2*a.pause, first), longest)
	a.retryAt = now.Add(a.pause)
	r.dueAt = time.Time{}
	return a
}

// recovering notes that a queue took a batch, so that its next one is due at once.
func (r *refusals) recovering(a *aside) {
	*a = aside{unnamed: a.unnamed, window: a.window, chore: offerAgain}
	r.dueAt = time.Time{}
}

func (r *refusals) remove(address xmitq.Address) {
	if a := r.queues[address]; a != nil && a.unnamed {
		r.unnamed--
	}
	delete(r.queues, address)
}

// keepUnknown forgets, for a new connection, all but how long each unnamed queue has been unknown.
func (r *refusals) keepUnknown() {
	for address, a := range r.queues {
		a.retryAt = time.Time{}
		if !a.unnamed || a.unknownSince.IsZero() {
			r.remove(address)
		}
	}
	r.dueAt = time.Time{}
}

// wasted rests a chore after an attempt that delivered nothing.
func (r *refusals) wasted(c chore, cost time.Duration, now time.Time) {
	r.rests[c] = now.Add(restFactor * max(cost, leastCost))
}

// due returns the queue whose retry is the longest overdue, or nil.
func (r *refusals) due(now time.Time) (address xmitq.Address, found *aside) {
	if now.Before(r.dueAt) {
		return address, nil
	}
	r.dueAt = now.Add(time.Hour)
	for each, a := range r.queues {
		at := a.retryAt
		if rest := r.rests[a.chore]; a.cause != nil && rest.After(at) {
			at = rest
		}
		if at.Before(r.dueAt) {
			r.dueAt = at
		}
		if !at.After(now) && (found == nil || a.retryAt.Before(found.retryAt)) {
			address, found = each, a
		}
	}
	return address, found
}

// isDead reports whether a queue's messages should be dead-lettered, because nobody expects it to
// come back.
func (a *aside) isDead(after time.Duration, now time.Time) bool {
	return a.unnamed && after > 0 && !a.unknownSince.IsZero() && now.Sub(a.unknownSince) >= after
}

// suspects is the messages that were refused for a reason which does not say whose fault that is.
type suspects struct {
	since     map[[16]byte]time.Time // by token
	convicted map[mq.Reason]time.Time
}

// isDue notes one more refusal of a message, and reports whether it is time for the experiment.
func (s *suspects) isDue(token [16]byte, reason mq.Reason, now time.Time) bool {
	if s.since == nil || len(s.since) > mostSuspects { // most have long been delivered or convicted
		s.since, s.convicted = map[[16]byte]time.Time{}, map[mq.Reason]time.Time{}
	}
	if s.since[token].IsZero() {
		s.since[token] = now
	}
	return now.Sub(s.since[token]) >= suspectFor || now.Sub(s.convicted[reason]) < precedentHolds
}

func (s *suspects) convict(reason mq.Reason, now time.Time) { s.convicted[reason] = now }
