package gateway

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// Application is one connection, or a JMS connection with its sessions.
type Application struct {
	Name          string    `json:"name"`
	Address       string    `json:"address"`
	User          string    `json:"user"`
	Channel       string    `json:"channel"`
	Since         time.Time `json:"since"`
	Conversations int       `json:"conversations"`
	Movable       bool      `json:"movable"`   // it reconnects by itself
	Leaving       bool      `json:"leaving"`   // it is to be moved once it is between units of work
	Dismissed     bool      `json:"dismissed"` // its socket is closing, and it may be connected elsewhere already
	Handles       []Handle  `json:"handles"`
}

// Handle is an open queue. The route is empty unless the handle is bound to one.
type Handle struct {
	Queue       string `json:"queue"`
	Home        bool   `json:"home,omitempty"`
	Xmitq       string `json:"xmitq,omitempty"`
	RemoteQueue string `json:"remote_queue,omitempty"`
	RemoteQMgr  string `json:"remote_qmgr,omitempty"`
}

// family is one application's conversations, oldest first.
type family []*conversation

func (f family) sockets() (sockets []*socket) {
	for _, c := range f {
		if !slices.Contains(sockets, c.socket) {
			sockets = append(sockets, c.socket)
		}
	}
	return sockets
}

// families lists the oldest first. It needs Gateway.mu.
func (g *Gateway) families() (families []family) {
	type visit struct {
		family    mq.ID
		dismissed bool // an application can be back before its old socket has closed
	}
	index := map[visit]int{}
	for _, c := range slices.SortedFunc(maps.Values(g.conversations), func(a, b *conversation) int { return a.since.Compare(b.since) }) {
		v := visit{c.family, c.dismissed.Load()}
		if _, known := index[v]; !known {
			index[v], families = len(families), append(families, nil)
		}
		families[index[v]] = append(families[index[v]], c)
	}
	return families
}

// Applications lists who is connected, oldest first.
func (g *Gateway) Applications() []Application {
	g.mu.Lock()
	defer g.mu.Unlock()
	applications, families, leaving := []Application{}, g.families(), map[*conversation]bool{}
	for _, family := range g.surplus(families) {
		leaving[family[0]] = true
	}
	for _, family := range families {
		c := family[0]
		a := Application{
			Name: c.application, Address: c.link.Peer(), User: cmp.Or(c.user, mq.Trim(c.context.User[:])), Channel: mq.Trim(c.agreed.Channel[:]),
			Since: c.since, Conversations: len(family), Movable: c.movable, Leaving: leaving[c], Dismissed: c.dismissed.Load(), Handles: []Handle{},
		}
		for _, c := range family {
			a.Handles = c.appendHandles(a.Handles)
		}
		applications = append(applications, a)
	}
	return applications
}

func (c *conversation) appendHandles(handles []Handle) []Handle {
	c.shown.Lock()
	defer c.shown.Unlock()
	for _, id := range slices.Sorted(maps.Keys(c.handles)) {
		h := c.handles[id]
		shown := Handle{Queue: h.name, Home: h.home != nil}
		if h.routed != nil {
			if b := h.routed.latest.Load(); b != nil {
				to := b.Target()
				shown.Queue, shown.Xmitq, shown.RemoteQueue, shown.RemoteQMgr = b.Origin(), to.Queue.Name(), to.Address.Queue, to.Address.QMgr
			}
		}
		if h.isQueue() {
			handles = append(handles, shown)
		}
	}
	return handles
}
