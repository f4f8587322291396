package txn

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
)

const (
	chainNote = "home/chain/" // and its number
	// maxChains bounds the markers at home, and so the spanning units that can be committing or in doubt at once.
	maxChains = 256
	// A marker that cannot be got is probably held by a connection whose end home has not noticed. Its chain is not used for a while.
	// If the marker stays away, the queue was emptied. No doubt depends on the chain, so it can start afresh.
	missingRest, missingGiveUp = 5 * time.Second, 10 * time.Minute
)

// chain is a succession of markers on a sync queue. Its JSON is part of the store's format.
type chain struct {
	Place
	SyncQueue string `json:"sync_queue"`
	Marker    mq.ID  `json:"marker"` // the latest; zero before the first
}

func (c *chain) note() []byte {
	note, _ := json.Marshal(c) // plain data
	return note
}

func chainKey(number int) string { return chainNote + strconv.Itoa(number) }

// chains lends each chain to one unit of work at a time.
type chains struct {
	site *mqi.Site

	mu    sync.Mutex
	slots [maxChains]struct {
		chain
		held                  bool
		missingSince, retryAt time.Time
	}
}

func loadChains(site *mqi.Site) *chains {
	cs := &chains{site: site}
	for number := range cs.slots {
		_ = json.Unmarshal(site.Store.Note(chainKey(number)), &cs.slots[number].chain) // with no note, it has no marker
	}
	return cs
}

// take returns a chain with a marker on the queue if one is free, and otherwise one that needs its first.
func (cs *chains) take(at Place, syncQueue string) (number int, c chain, found bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	number, c = -1, chain{Place: at, SyncQueue: syncQueue}
	for i := range cs.slots {
		switch s := &cs.slots[i]; {
		case s.held:
		case s.Marker == mq.ID{} || s.QMgrID != at.QMgrID || s.SyncQueue != syncQueue:
			if number < 0 {
				number = i
			}
		case time.Now().After(s.retryAt):
			s.held, c.Marker = true, s.Marker
			return i, c, true
		}
	}
	if number >= 0 {
		cs.slots[number].held = true
	}
	return number, c, number >= 0
}

// hold keeps a chain that is in doubt from being used.
func (cs *chains) hold(number int) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.slots[number].held = true
}

// give returns a chain as it now stands.
func (cs *chains) give(number int, c chain) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	s := &cs.slots[number]
	s.chain, s.held, s.missingSince, s.retryAt = c, false, time.Time{}, time.Time{}
}

// giveMissing returns a chain whose marker could not be got.
func (cs *chains) giveMissing(number int, c chain) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	s := &cs.slots[number]
	s.chain, s.held, s.missingSince, s.retryAt = c, false, cmp.Or(s.missingSince, time.Now()), time.Now().Add(missingRest)
	if time.Since(s.missingSince) > missingGiveUp {
		cs.site.Log.Warn("a marker has left the home queue manager's sync queue, so its chain starts afresh", "sync_queue", c.SyncQueue, "marker", c.Marker)
		s.Marker = mq.ID{}
	}
}

// ClearMarkers removes a retired store's markers from home.
func (c *Coordinator) ClearMarkers(ctx context.Context) error {
	for number := range maxChains {
		var links chain
		if json.Unmarshal(c.site.Store.Note(chainKey(number)), &links) != nil || links.Marker == (mq.ID{}) {
			continue
		}
		err := c.own(ctx, links.Place, func(conn *client.Conn) error {
			queue, err := conn.Open(links.SyncQueue, "", mq.OpenInputShared|mq.OpenFailIfQuiescing)
			if err != nil {
				return err
			} else if _, err = queue.GetMarker(links.Marker, client.MarkerBuffer); err != nil && mq.ReasonOf(err) != mq.NoMsgAvailable {
				return err
			}
			return cmp.Or(conn.Commit(), queue.Close(0))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
