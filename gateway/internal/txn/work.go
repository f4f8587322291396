// Package txn is units of work, whose participants are the store and the home queue manager.
package txn

import (
	"cmp"
	"sync/atomic"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Kind is a set of the things that a unit of work holds.
type Kind byte

// The kinds. "Here" is the gateway's own store.
const (
	PutsHere Kind = 1 << iota
	GetsHere
	PutsAtHome
	GetsAtHome

	Here   = PutsHere | GetsHere
	AtHome = PutsAtHome | GetsAtHome
)

func (k Kind) isMixed() bool { return k&Here != 0 && k&AtHome != 0 }

// Home is the participant that holds a unit's work at the home queue manager.
type Home interface {
	Commit() error
	BackOut()
}

// Follower is a handle whose state depends on how the unit of work ends.
type Follower interface {
	UnitBegan()
	UnitEnded(committed bool)
}

// Work is a conversation's unit of work.
type Work struct {
	Home Home

	site      *mqi.Site
	unit      *xmitq.Unit
	single    *xmitq.Unit // for a call outside syncpoint
	kinds     Kind
	routes    []*routing.Route // one for each routed put
	doomed    error            // why it can only be backed out
	followers map[Follower]struct{}
	// admitted is set while the conversation has a put or a unit of work that began before the gateway was told to quiesce.
	admitted atomic.Bool
}

// NewWork returns an empty unit of work.
func NewWork(site *mqi.Site) *Work {
	return &Work{site: site, unit: site.Store.Begin(), single: site.Store.Begin(), followers: map[Follower]struct{}{}}
}

// IsOpen reports whether there is anything to commit or back out.
func (w *Work) IsOpen() bool { return w.kinds != 0 || w.doomed != nil }

// Has reports whether the unit holds any of kinds.
func (w *Work) Has(kinds Kind) bool { return w.kinds&kinds != 0 }

// IsHomesAlone reports whether home can decide the unit with no more ado.
func (w *Work) IsHomesAlone() bool { return !w.Has(Here) && w.doomed == nil }

// Doom makes the next commit a backout.
func (w *Work) Doom(cause error) { w.doomed = cmp.Or(w.doomed, cause) }

// Admit reports whether the conversation may store a message, which while the gateway quiesces it may only in a unit that was open
// before. It sets its mark before it looks, and quiesce does the reverse, so quiesce misses no put.
func (w *Work) Admit() bool {
	if !w.admitted.Swap(true) && w.site.Quiescing.Load() {
		w.admitted.Store(false)
	}
	return w.admitted.Load()
}

// Admitted is for other goroutines, and says what [Work.Admit] last did while that still holds.
func (w *Work) Admitted() bool { return w.admitted.Load() }

// CallEnded withdraws the admission of a call that left no unit open.
func (w *Work) CallEnded() {
	if !w.IsOpen() {
		w.admitted.Store(false)
	}
}

// Check says why the unit cannot take one more call of a kind.
func (w *Work) Check(more Kind) error {
	file, all := w.site.File(), w.kinds|more
	switch {
	case all.isMixed() && (file.Home == nil || file.Home.MixedUnits == "refuse"):
		return mq.UOWMixNotSupported.Because("one unit of work cannot span the home queue manager and the gateway; commit in between, or set home.mixed_units: at_least_once")
	case all == Here|AtHome:
		return mq.UOWMixNotSupported.Because("with gets and puts on both sides, no order of commits keeps every message; commit in between")
	case more&Here != 0 && w.unit.Len() >= file.Limits.Uncommitted:
		return mq.SyncpointLimitReached.Because("the unit of work holds limits.uncommitted, %d messages; commit sooner", file.Limits.Uncommitted)
	}
	return nil
}

// Join records a call that has become part of the unit.
func (w *Work) Join(kind Kind) {
	w.Admit()
	w.kinds |= kind
}

// Follow tells f when the unit ends. Call it before the handle changes.
func (w *Work) Follow(f Follower) {
	if _, known := w.followers[f]; !known {
		w.followers[f] = struct{}{}
		f.UnitBegan()
	}
}

// Put adds a message to the unit, or commits it alone. route may be nil.
func (w *Work) Put(p *xmitq.Put, route *routing.Route, syncpoint bool) error {
	if !syncpoint {
		err := w.single.Put(p)
		if err == nil {
			err = w.single.Commit()
		}
		if err == nil && route != nil {
			route.Count(1)
		}
		return mqi.StoreRefusal(err)
	}
	if err := w.unit.Put(p); err != nil {
		return mqi.StoreRefusal(err)
	}
	if w.Join(PutsHere); route != nil {
		w.routes = append(w.routes, route)
	}
	return nil
}

// Remove takes over the message that holder has claimed: into the unit, or for good.
func (w *Work) Remove(holder *xmitq.Unit, syncpoint bool) error {
	if !syncpoint {
		return mqi.StoreRefusal(holder.Commit())
	}
	w.unit.Absorb(holder)
	w.Join(GetsHere)
	return nil
}

// Commit takes a mixed unit's sides in the order that can repeat a message but not lose one: puts before gets.
func (w *Work) Commit() error {
	// A listener's message joins the unit unasked, so the rules are checked once more.
	if cause := cmp.Or(w.doomed, w.Check(0)); cause != nil {
		w.BackOut()
		return mq.BackedOut.Because("%s", cause.Error())
	}
	first, second, mixed := w.commitAtHome, w.commitHere, w.kinds.isMixed()
	if w.Has(GetsAtHome) && w.Has(PutsHere) {
		first, second = second, first
	}
	err := first()
	if err == nil {
		if err = second(); mixed && mq.ReasonOf(err) != mq.OK {
			err = mq.OutcomeMixed.Because("one side committed and the other may not have: %s", err.Error())
		}
	}
	if err != nil {
		w.BackOut()
		return err
	}
	w.End(true)
	return nil
}

func (w *Work) commitAtHome() error {
	if !w.Has(AtHome) {
		return nil
	}
	return w.Home.Commit()
}

func (w *Work) commitHere() error {
	if err := mqi.StoreRefusal(w.unit.Commit()); mq.ReasonOf(err) != mq.OK {
		return mq.BackedOut.Because("%s", err.Error())
	} else if err != nil {
		return err
	}
	for _, route := range w.routes {
		route.Count(1)
	}
	return nil
}

// BackOut undoes the unit on both sides.
func (w *Work) BackOut() {
	if w.unit.Backout(); w.Has(AtHome) {
		w.Home.BackOut()
	}
	w.End(false)
}

// End starts the next unit, after this one has been decided.
func (w *Work) End(committed bool) {
	for f := range w.followers {
		f.UnitEnded(committed)
	}
	clear(w.followers)
	w.kinds, w.routes, w.doomed = 0, w.routes[:0], nil
}
