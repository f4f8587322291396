// Package fleet knows who is connected, and moves applications to other gateways.
package fleet

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/routing"
)

// Member is a conversation that has connected. Its plain fields do not change.
type Member struct {
	ID           mq.ID
	Family       mq.ID // shared by a JMS connection and its sessions, and kept when they reconnect
	Application  string
	User         string // as shown
	Movable      bool   // the application reconnects by itself, to any queue manager
	Since        time.Time
	Conversation *transport.Conversation
	Session      Session

	// PutsAsync is set by an asynchronous put outside syncpoint. Closing the socket
	// could lose such a put without telling the application, so it is never moved.
	PutsAsync atomic.Bool
}

// Session is what other goroutines may ask of a member.
type Session interface {
	// Handles lists its open queues.
	Handles() []mqi.Shown
	// MayStore reports whether it may yet store a message though the gateway is quiescing.
	MayStore() bool
	// Recall asks its handles on a queue to go home, and counts them. With a transmission queue's name,
	// it asks only those that use it.
	Recall(q *routing.Queue, xmitq string) int
	// Interrupt ends its waiting gets here. It returns the id by which home knows it, or zero.
	Interrupt(mq.Reason) mq.ID
}

// Fleet is the connected applications. It is safe for concurrent use.
type Fleet struct {
	site     *mqi.Site
	share    atomic.Pointer[share]
	limitSet chan struct{} // wakes the mover after quiescing or share has changed

	mu      sync.Mutex // never held across I/O
	members map[mq.ID]*Member
}

// New returns a fleet with no members.
func New(site *mqi.Site) *Fleet {
	return &Fleet{site: site, limitSet: make(chan struct{}, 1), members: map[mq.ID]*Member{}}
}

// Join admits a member, unless the gateway is quiescing.
func (f *Fleet) Join(m *Member) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.site.Quiescing.Load() {
		return mq.QMgrNotAvailable.Because("the gateway is quiescing")
	}
	f.members[m.ID] = m
	return nil
}

// Leave removes a member.
func (f *Fleet) Leave(m *Member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.members, m.ID)
}

// Find returns a member, or nil.
func (f *Fleet) Find(id mq.ID) *Member {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.members[id]
}

// Family is one application's members, oldest first.
type Family []*Member

// Dismissed reports whether its socket is closing. It may be connected elsewhere already.
func (f Family) Dismissed() bool { return f[0].Conversation.Socket.Departing() }

func (f Family) sockets() (sockets []*transport.Socket) {
	for _, m := range f {
		if !slices.Contains(sockets, m.Conversation.Socket) {
			sockets = append(sockets, m.Conversation.Socket)
		}
	}
	return sockets
}

// Families lists the applications, oldest first.
func (f *Fleet) Families() (families []Family) {
	type visit struct {
		family    mq.ID
		dismissed bool // an application can be back before its old socket has closed
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	index := map[visit]int{}
	for _, m := range slices.SortedFunc(maps.Values(f.members), func(a, b *Member) int { return a.Since.Compare(b.Since) }) {
		v := visit{m.Family, m.Conversation.Socket.Departing()}
		if _, known := index[v]; !known {
			index[v] = len(families)
			families = append(families, nil)
		}
		families[index[v]] = append(families[index[v]], m)
	}
	return families
}
