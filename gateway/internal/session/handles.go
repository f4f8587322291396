package session

import (
	"maps"
	"slices"
	"sync"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/relay"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/xmitq"
)

// owned is a handle of the gateway's own. Those at home are the relay's.
type owned interface {
	txn.Follower
	Object() *mqi.Object
	Put(p *xmitq.Put, syncpoint bool) (xmitq.Address, error)
	Destination() xmitq.Address
	Attributes() mqi.Attributes
	Shown() mqi.Shown // any goroutine may call it
	Close()
}

// handles is a session's handles on the gateway's own objects.
type handles struct {
	mu      sync.Mutex // held to change byID, and by other goroutines to read it
	byID    map[int32]owned
	last    int32
	revoked map[int32]error // why a reload closed each, until the application closes it too
	// onceInUnits is a queue that a unit of work used through a handle that is closed, and
	// that cannot yield to home.
	onceInUnits string
}

// add gives a handle a number that neither side uses.
func (hs *handles) add(h owned, atHome *relay.Handles) int32 {
	o := h.Object()
	for o.ID == 0 || hs.byID[o.ID] != nil || atHome.Holds(o.ID) {
		hs.last = (hs.last + 1) % relay.FirstOwnHandle
		o.ID = relay.FirstOwnHandle + hs.last
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.byID[o.ID] = h
	return o.ID
}

// close also takes an MQPUT1's handle, which was never added.
func (hs *handles) close(h owned) {
	o := h.Object()
	if o.Use == mqi.UsedInUnits && (o.Resolved.Remote == nil || !o.Resolved.Remote.YieldToHome) {
		hs.onceInUnits = o.Name
	}
	hs.mu.Lock()
	delete(hs.byID, o.ID)
	hs.mu.Unlock()
	h.Close()
}

func (hs *handles) revoke(h owned, cause error) {
	if hs.revoked == nil {
		hs.revoked = map[int32]error{}
	}
	hs.revoked[h.Object().ID] = cause
	hs.close(h)
}

func (hs *handles) closeAll() {
	for _, h := range hs.byID {
		hs.close(h)
	}
	hs.revoked, hs.onceInUnits = nil, ""
}

// sorted lists them by number. Any goroutine may call it.
func (hs *handles) sorted() (all []owned) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(hs.byID)) {
		all = append(all, hs.byID[id])
	}
	return all
}
