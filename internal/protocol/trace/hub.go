// Package trace shows connections' calls as they happen, before compression and TLS.
package trace

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// backlog is how many lines a follower may fall behind. Past it, lines are dropped, so no call ever waits.
const backlog = 1024

// Hub hands segments to whoever follows them. The zero value is ready for use.
type Hub struct {
	mu        sync.Mutex
	followers atomic.Pointer[[]*follower] // replaced whole, under mu
}

type follower struct {
	name    string
	bodies  bool
	lines   chan string
	dropped atomic.Int64
}

// Tap is a [link.Tap].
func (h *Hub) Tap(c *link.Conn, sent bool, s wire.Segment) {
	followers := h.followers.Load()
	if followers == nil {
		return
	}
	for _, f := range *followers {
		if f.name != "" && f.name != c.Name() && f.name != c.Peer() {
			continue
		}
		arrow := "<"
		if sent {
			arrow = ">"
		}
		select {
		case f.lines <- fmt.Sprintf("%s %s/%d %q %s %s", time.Now().Format("15:04:05.000000"), c.Peer(), s.Conversation, c.Name(), arrow, describe(s, f.bodies)):
		default:
			f.dropped.Add(1)
		}
	}
}

// Follow shows a channel's, an application's or an address's segments, or with no name all, until ctx ends.
func (h *Hub) Follow(ctx context.Context, name string, bodies bool, show func(line string)) error {
	f := &follower{name: name, bodies: bodies, lines: make(chan string, backlog)}
	h.change(func(all []*follower) []*follower { return append(all, f) })
	defer h.change(func(all []*follower) []*follower {
		return slices.DeleteFunc(all, func(other *follower) bool { return other == f })
	})
	show("tracing; < is received and > is sent")
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case line := <-f.lines:
			show(line)
			if len(f.lines) == 0 && f.dropped.Load() > 0 {
				show(fmt.Sprintf("%d segments were too fast to show", f.dropped.Swap(0)))
			}
		}
	}
}

func (h *Hub) change(edit func([]*follower) []*follower) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var all []*follower
	if current := h.followers.Load(); current != nil {
		all = slices.Clone(*current)
	}
	h.followers.Store(new(edit(all)))
}
