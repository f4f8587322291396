package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/internal/marker"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/xmitq"
	"github.com/zmqdr/zmqdr/xmitq/note"
)

const (
	// maxChains bounds the markers at home, and so the spanning units that can be committing or in
	// doubt at once.
	maxChains = 256
	// A marker that cannot be got is probably held by a connection whose end home has not noticed.
	// Its chain is not used for a while. If the marker stays away, the queue was emptied. No doubt
	// depends on the chain, so it can start afresh.
	missingRest, missingGiveUp = 5 * time.Second, 10 * time.Minute
)

// chain is a succession of markers on a sync queue. Its JSON is part of the store's format.
type chain struct {
	Place
	SyncQueue string `json:"sync_queue"`
	Marker    mq.ID  `json:"marker"` // the latest; zero before the first
}

var (
	// chainNote is named by the chain's number.
	chainNote = note.JSON[chain]("home/chain/")
	// spentNote is named by a store and a number. It holds a chain that no unit will use again,
	// until its marker is removed.
	spentNote = note.JSON[chain]("home/spent/")
)

func spentName(store string, number int) string { return store + "/" + strconv.Itoa(number) }

// chains lends each chain to one unit of work at a time.
type chains struct {
	site *mqi.Site

	mu  sync.Mutex
	all [maxChains]struct {
		chain
		held                  bool
		missingSince, retryAt time.Time
	}
}

func loadChains(site *mqi.Site) *chains {
	cs := &chains{site: site}
	for number := range cs.all {
		cs.all[number].chain = chainNote.Get(site.Store, strconv.Itoa(number))
	}
	return cs
}

// take returns a chain with a marker on the queue if one is free, and otherwise one that needs its first.
// A chain that is at another place stays there for home's return, unless no other is left.
func (cs *chains) take(at Place, syncQueue string) (number int, c chain, found bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	number, c = -1, chain{Place: at, SyncQueue: syncQueue}
	for i := range cs.all {
		switch s := &cs.all[i]; {
		case s.held:
		case s.Marker == mq.ID{} || s.QMgrID != at.QMgrID || s.Intake != at.Intake || s.SyncQueue != syncQueue:
			if number < 0 || s.Marker == (mq.ID{}) && cs.all[number].Marker != (mq.ID{}) {
				number = i
			}
		case time.Now().After(s.retryAt):
			s.held, c.Marker = true, s.Marker
			return i, c, true
		}
	}
	if number >= 0 {
		cs.all[number].held = true
	}
	return number, c, number >= 0
}

// hold keeps a chain that is in doubt from being used.
func (cs *chains) hold(number int) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.all[number].held = true
}

// give returns a chain as it now stands.
func (cs *chains) give(number int, c chain) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	s := &cs.all[number]
	s.held = false
	if c.Marker != (mq.ID{}) || !chainNote.Has(cs.site.Store, strconv.Itoa(number)) { // or its first was never made, and it is as it was
		s.chain, s.missingSince, s.retryAt = c, time.Time{}, time.Time{}
	}
}

// giveMissing returns a chain whose marker could not be got.
func (cs *chains) giveMissing(number int, c chain) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	s := &cs.all[number]
	s.chain, s.held = c, false
	s.missingSince = cmp.Or(s.missingSince, time.Now())
	s.retryAt = time.Now().Add(missingRest)
	if time.Since(s.missingSince) > missingGiveUp {
		cs.site.Log.Warn("a marker has left a sync queue, so its chain starts afresh", "address", c.Address, "sync_queue", c.SyncQueue, "marker", c.Marker)
		s.Marker = mq.ID{}
	}
}

// begin commits a chain's first marker, and records it. What the chain had before is spent.
func (cs *chains) begin(q marker.Queue, number int, links *chain) (err error) {
	first, name, store := *links, strconv.Itoa(number), cs.site.Store
	if first.Marker, err = marker.First(q, cs.text(number)); err != nil {
		return err
	}
	unit := store.Begin()
	if before := chainNote.Get(store, name); before.Marker != (mq.ID{}) {
		unit.SetNotes(spentNote.Is(before.Marker.String(), before))
	}
	unit.SetNotes(chainNote.Is(name, first))
	if err = unit.Commit(); err == nil {
		*links = first
	}
	return err
}

func (cs *chains) text(number int) string {
	return fmt.Sprintf("zmqdr marker %d of store %s on %s. Do not remove it.", number, cs.site.Store.ID(), cs.site.QMgr)
}

// onSyncQueue uses a chain's sync queue on the gateway's own connection.
func (c chain) onSyncQueue(ctx context.Context, own OwnConnection, use func(marker.Queue) error) error {
	return own(ctx, c.Place, func(conn *client.Conn) error { return conn.WithSyncQueue(c.SyncQueue, use) })
}

// TakeOverMarkers makes another store's markers ours to remove. It comes before that store's
// prepared units do.
func (c *Coordinator) TakeOverMarkers(from *xmitq.Store) error {
	store := c.site.Store
	unit := store.Begin()
	for number := range maxChains {
		links, name := chainNote.Get(from, strconv.Itoa(number)), spentName(from.ID(), number)
		if links.Marker != (mq.ID{}) && !spentNote.Has(store, name) {
			unit.SetNotes(spentNote.Is(name, links))
		}
	}
	for _, name := range spentNote.Names(from) {
		if !spentNote.Has(store, name) {
			unit.SetNotes(spentNote.Is(name, spentNote.Get(from, name)))
		}
	}
	return unit.Commit()
}

// removeSpent leaves each marker by which a unit in doubt may yet be settled.
func (c *Coordinator) removeSpent(ctx context.Context, own OwnConnection) error {
	// Listed first, since a takeover says that units are coming before it brings their markers.
	names := spentNote.Names(c.site.Store)
	if len(names) == 0 || len(c.site.Store.Takeovers.Awaited()) > 0 {
		return nil
	}
	for _, b := range c.all() {
		if s := b.record.Span; s != nil { // which never changes, so it can be read without the turn
			names = slices.DeleteFunc(names, func(name string) bool { return name == spentName(s.Store, s.Number) })
		}
	}
	return c.removeMarkers(ctx, own, spentNote, names)
}

// ClearMarkers removes a retired store's markers from home.
func (c *Coordinator) ClearMarkers(ctx context.Context) error {
	return errors.Join(c.removeSpent(ctx, c.own), c.removeMarkers(ctx, c.own, chainNote, chainNote.Names(c.site.Store)))
}

func (c *Coordinator) removeMarkers(ctx context.Context, own OwnConnection, kind note.Kind[chain], names []string) (failure error) {
	for _, name := range names {
		var err error
		if links := kind.Get(c.site.Store, name); links.Marker != (mq.ID{}) {
			err = links.onSyncQueue(ctx, own, func(q marker.Queue) error { return marker.Remove(q, links.Marker) })
		}
		if err == nil {
			err = kind.Delete(c.site.Store, name)
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}
