package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/transport"
)

// An application is moved by closing its sockets between its units of work. It then reconnects elsewhere.
const (
	newcomerPoll = 100 * time.Millisecond
	// An application has arrived once it has made no MQCONN for arrivalPause, or after longestArrival.
	arrivalPause   = 500 * time.Millisecond
	longestArrival = 5 * time.Second
)

// share is the most movable applications to keep, for a while.
type share struct {
	most  int
	until time.Time
}

// Quiesce turns new connections and new work away, and moves the applications that can move. false undoes it.
func (f *Fleet) Quiesce(on bool) {
	f.site.Quiescing.Store(on)
	f.wakeMover()
}

// Shed moves all but most of the movable applications away, and for a period does so with newcomers too.
// They are let in first, because a client that is refused backs off for ever longer.
func (f *Fleet) Shed(most int, period time.Duration) {
	f.share.Store(&share{most, time.Now().Add(period)})
	f.wakeMover()
}

func (f *Fleet) wakeMover() {
	select {
	case f.limitSet <- struct{}{}:
	default:
	}
}

// keepAtMost returns how many movable applications may stay, if there is a limit now.
func (f *Fleet) keepAtMost() (most int, limited bool) {
	if f.site.Quiescing.Load() {
		return 0, true
	}
	if s := f.share.Load(); s != nil && time.Now().Before(s.until) {
		return s.most, true
	}
	return 0, false
}

// Run moves applications until ctx ends.
func (f *Fleet) Run(ctx context.Context) {
	var leaving []*transport.Socket
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.limitSet:
		case <-again:
		}
		var now []*transport.Socket
		for _, sockets := range f.socketsToClose() {
			now = append(now, sockets...)
			transport.DismissIfAtRest(sockets)
		}
		for _, s := range leaving {
			s.SetLeaving(slices.Contains(now, s))
		}
		leaving, again = now, nil
		if len(leaving) > 0 {
			again = time.After(transport.GatePoll * time.Duration(1+len(leaving)/100))
		} else if _, limited := f.keepAtMost(); limited {
			again = time.After(newcomerPoll)
		}
	}
}

// socketsToClose returns the sockets of each application that should go now.
func (f *Fleet) socketsToClose() (groups [][]*transport.Socket) {
	for _, family := range f.Surplus(f.Families()) {
		if family.hasArrived() {
			groups = append(groups, family.sockets())
		}
	}
	return groups
}

// hasArrived keeps a reconnection from being cut short, between a connection and its sessions.
// IBM's client takes that for a failure, and waits twice as long after each.
func (f Family) hasArrived() bool {
	return time.Since(f[len(f)-1].Since) > arrivalPause || time.Since(f[0].Since) > longestArrival
}

// Surplus returns the applications that should go, newest first. One stays if anything on its sockets
// cannot move.
func (f *Fleet) Surplus(families []Family) (surplus []Family) {
	most, limited := f.keepAtMost()
	if !limited {
		return nil
	}
	pinned := map[*transport.Socket]bool{}
	for _, m := range slices.Concat(families...) {
		if !m.Movable || m.PutsAsync.Load() {
			pinned[m.Conversation.Socket] = true
		}
	}
	movable := slices.DeleteFunc(slices.Clone(families), func(family Family) bool { return !family[0].Movable || family.Dismissed() })
	for _, family := range slices.Backward(movable) {
		if len(surplus) < len(movable)-most && !slices.ContainsFunc(family.sockets(), func(s *transport.Socket) bool { return pinned[s] }) {
			surplus = append(surplus, family)
		}
	}
	return surplus
}
