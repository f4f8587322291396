package gateway

import (
	"context"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// An application is moved by closing its sockets between its units of work. It then reconnects elsewhere.
const (
	movePoll     = 2 * time.Millisecond
	newcomerPoll = 100 * time.Millisecond
	// holdCall is how long a new call is held back while its neighbours on the socket finish their units of work.
	holdCall = 2 * time.Second
	farewell = 50 * time.Millisecond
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
func (g *Gateway) Quiesce(on bool) {
	g.quiescing.Store(on)
	g.wakeMover()
}

// Quiescing reports the state that [Gateway.Quiesce] set.
func (g *Gateway) Quiescing() bool { return g.quiescing.Load() }

// Shed moves all but most of the movable applications away, and for a period does so with newcomers too.
// They are let in first, because a client that is refused backs off for ever longer.
func (g *Gateway) Shed(most int, period time.Duration) {
	g.share.Store(&share{most, time.Now().Add(period)})
	g.wakeMover()
}

func (g *Gateway) wakeMover() {
	select {
	case g.limitSet <- struct{}{}:
	default:
	}
}

// keepAtMost returns how many movable applications may stay, if there is a limit now.
func (g *Gateway) keepAtMost() (most int, limited bool) {
	if g.quiescing.Load() {
		return 0, true
	}
	if s := g.share.Load(); s != nil && time.Now().Before(s.until) {
		return s.most, true
	}
	return 0, false
}

func (g *Gateway) moveApplications(ctx context.Context) {
	var leaving []*socket
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-g.limitSet:
		case <-again:
		}
		var now []*socket
		for _, sockets := range g.socketsToClose() {
			now = append(now, sockets...)
			closeIfAtRest(sockets)
		}
		for _, s := range leaving {
			s.leaving.Store(slices.Contains(now, s))
		}
		leaving, again = now, nil
		if len(leaving) > 0 {
			again = time.After(movePoll * time.Duration(1+len(leaving)/100))
		} else if _, limited := g.keepAtMost(); limited {
			again = time.After(newcomerPoll)
		}
	}
}

// socketsToClose returns the sockets of each application that should go now.
func (g *Gateway) socketsToClose() (groups [][]*socket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, f := range g.surplus(g.families()) {
		if f.hasArrived() {
			groups = append(groups, f.sockets())
		}
	}
	return groups
}

// hasArrived keeps a reconnection from being cut short, between a connection and its sessions.
// IBM's client takes that for a failure, and waits twice as long after each.
func (f family) hasArrived() bool {
	return time.Since(f[len(f)-1].since) > arrivalPause || time.Since(f[0].since) > longestArrival
}

// surplus returns the applications that should go, newest first. It needs Gateway.mu.
// One stays if anything on its sockets cannot move.
func (g *Gateway) surplus(families []family) (surplus []family) {
	most, limited := g.keepAtMost()
	if !limited {
		return nil
	}
	pinned := map[*socket]bool{}
	for _, c := range g.conversations {
		pinned[c.socket] = pinned[c.socket] || !c.movable || c.unheard.Load()
	}
	movable := slices.DeleteFunc(slices.Clone(families), func(f family) bool { return !f[0].movable || f[0].dismissed.Load() })
	for _, f := range slices.Backward(movable) {
		if len(surplus) < len(movable)-most && !slices.ContainsFunc(f, func(c *conversation) bool { return pinned[c.socket] }) {
			surplus = append(surplus, f)
		}
	}
	return surplus
}

// closeIfAtRest sets leaving before it looks, and enter does the reverse, so no call can start unseen.
func closeIfAtRest(sockets []*socket) {
	for _, s := range sockets {
		s.leaving.Store(true)
	}
	for _, s := range sockets {
		if !s.all(func(c *conversation) bool { return c.activity.Load() == atRest }) {
			return
		}
	}
	for _, s := range sockets {
		s.dismiss()
	}
}

// dismiss closes the socket after a moment in which calls get 2161. IBM's client acts
// on that at once, and takes 5 s to notice a close while it waits for an answer.
func (s *socket) dismiss() {
	if !s.dismissed.Swap(true) {
		time.AfterFunc(farewell, s.close)
	}
}

var errDismissed = mq.QMgrQuiescing.Because("the gateway is closing this connection")

// enter starts a call, unless the socket is being closed. Nothing of a call that is turned back takes effect.
func (c *conversation) enter() bool {
	var giveUp time.Time
	for !c.dismissed.Load() {
		resting := c.activity.Swap(inCall)
		if !c.stopping.Load() && !c.dismissed.Load() && (!c.leaving.Load() || resting != atRest || !giveUp.IsZero() && time.Now().After(giveUp)) {
			return true
		}
		if c.activity.Store(resting); giveUp.IsZero() {
			giveUp = time.Now().Add(holdCall)
		}
		select {
		case <-c.ctx.Done():
			return false
		case <-time.After(movePoll):
		}
	}
	return false
}

func (c *conversation) leave() {
	if c.work.isOpen() || c.unheard.Load() {
		c.activity.Store(inUnit)
	} else {
		c.activity.Store(atRest)
	}
}
