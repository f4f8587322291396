package gateway

import (
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/fleet"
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
	// Working is set during a put or a unit of work, here or at home, unless that began after the
	// gateway was told to quiesce.
	Working bool `json:"working"`
}

// Handle is an open queue. The route is empty unless the handle is bound to one.
type Handle struct {
	Queue       string `json:"queue"`
	Home        bool   `json:"home,omitempty"`
	Xmitq       string `json:"xmitq,omitempty"`
	RemoteQueue string `json:"remote_queue,omitempty"`
	RemoteQMgr  string `json:"remote_qmgr,omitempty"`
}

// Applications lists who is connected, oldest first.
func (g *Gateway) Applications() []Application {
	applications, families, leaving := []Application{}, g.fleet.Families(), map[*fleet.Member]bool{}
	for _, family := range g.fleet.Surplus(families) {
		leaving[family[0]] = true
	}
	for _, family := range families {
		first := family[0]
		a := Application{
			Name: first.Application, Address: first.Conversation.Address(), User: first.User, Channel: mq.Trim(first.Conversation.Agreed().Channel[:]),
			Since: first.Since, Conversations: len(family), Movable: first.Movable, Leaving: leaving[first], Dismissed: family.Dismissed(), Handles: []Handle{},
		}
		for _, m := range family {
			a.Working = a.Working || m.Session.MayStore()
			for _, h := range m.Session.Handles() {
				a.Handles = append(a.Handles, Handle(h))
			}
		}
		applications = append(applications, a)
	}
	return applications
}
