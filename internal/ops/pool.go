package ops

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/xmitq"
	"github.com/zmqdr/zmqdr/xmitq/note"
)

// The members of a pool talk through its notes. Whoever holds a store keeps a report on it there,
// with an answer to each question that suspend --wait has asked.

// listingLasts is how long a listing of the pool counts as current.
const listingLasts = 5 * time.Second

var (
	reportNote = note.JSON[report]("report/") // by store
	// questionNote asks what each store holds for a suspended transmission queue. It is random, so
	// that no earlier answer fits it.
	questionNote = note.Text[string]("question/")
)

type report struct {
	display.Setup
	Epoch   int64             `json:"epoch"`   // of the lease under which it was written
	Answers map[string]answer `json:"answers"` // by transmission queue
}

type answer struct {
	Question string `json:"question"`
	Holding  string `json:"holding"` // empty if the store has no message and no bound handle
}

// listing is the pool's stores, as they were at a time or later.
type listing struct {
	stores []xmitq.Listing
	at     time.Time
}

// SeePool takes the stores that the database listed when it was asked at a time. It drops the
// reports on those that are gone.
func (o *Operator) SeePool(stores []xmitq.Listing, at time.Time) {
	o.listing.Store(&listing{slices.Clone(stores), at})
	for _, id := range reportNote.Names(o.Store.Shared()) {
		if !slices.ContainsFunc(stores, func(l xmitq.Listing) bool { return l.ID == id }) {
			_ = reportNote.Delete(o.Store.Shared(), id) // the next listing tries again
		}
	}
}

func (o *Operator) isPooled() bool { return o.Store.Epoch() != 0 }

// publish brings the report on this store up to date.
func (o *Operator) publish() error {
	shared, config := o.Store.Shared(), o.view.Config.Load()
	r := report{Epoch: o.Store.Epoch(), Answers: map[string]answer{}}
	r.Setup = display.Setup{Version: o.Version, Digest: config.Digest, Key: o.Store.KeyID(), Since: config.LoadedAt}
	for _, name := range questionNote.Names(shared) {
		// The suspension was noted before the question, so it is taken up before the answer.
		question := questionNote.Get(shared, name)
		o.Channels.Follow()
		if c := o.Channels.Get(name); c == nil || c.Suspended() {
			r.Answers[name] = answer{question, o.holding(name)}
		}
	}
	if reportNote.Holds(shared, o.Store.ID(), r) {
		return nil
	}
	return reportNote.Set(shared, o.Store.ID(), r)
}

// members describes each store that may hold messages, with its holder's report, if there is one.
func (o *Operator) members(seen *listing) (members []display.Member, reports map[string]report) {
	reports = map[string]report{}
	for _, l := range seen.stores {
		if l.IsSpent() {
			continue
		}
		r := reportNote.Get(o.Store.Shared(), l.ID)
		if r.Epoch != l.Epoch {
			r = report{Setup: display.Setup{Since: time.UnixMicro(l.Epoch)}} // an epoch is the time of its claim
		}
		m := display.Member{Store: l.ID, Owner: l.Owner, State: display.Served, Depths: l.Depths, Setup: r.Setup}
		switch {
		case time.Since(seen.at) > listingLasts:
			m.State = display.Silent
		case l.Owned && (l.Adopted || !l.IsOpen()):
			m.State = display.Draining
		case l.Owned:
		case l.Owner == "" && r.Epoch != 0: // its holder had it open, and left the final depths
			m.State = display.Closed
		default:
			m.State = display.Silent
		}
		members = append(members, m)
		reports[l.ID] = r
	}
	slices.SortFunc(members, func(a, b display.Member) int { return strings.Compare(a.Store, b.Store) })
	return members, reports
}

// askPool asks every store about a transmission queue that has been suspended. It returns a
// function that says what keeps that from being empty and unbound in the rest of the pool.
func (o *Operator) askPool(name string) (left func() []string, err error) {
	if !o.isPooled() {
		return func() []string { return nil }, nil
	}
	var asked time.Time
	var known []display.Member
	ask := func() error {
		err := questionNote.Set(o.Store.Shared(), name, rand.Text())
		if err == nil {
			asked = time.Now()
			known, _ = o.members(o.listing.Load())
		}
		return err
	}
	err = ask()
	return func() (left []string) {
		seen := o.listing.Load()
		if seen.at.Before(asked) {
			return []string{"the database has not listed the pool's stores"}
		}
		question := questionNote.Get(o.Store.Shared(), name) // ours, or a later one
		members, reports := o.members(seen)
		if isAnyGone(known, members) { // it may have been taken over by one that had answered already
			_ = ask() // after a failure, the next look tries again
			return []string{"the pool's stores have changed"}
		}
		known = members
		for _, m := range members {
			if what := leftIn(m, name, question, reports[m.Store].Answers[name]); what != "" && m.Store != o.Store.ID() {
				left = append(left, m.Title()+": "+what)
			}
		}
		return left
	}, err
}

func isAnyGone(before, now []display.Member) bool {
	return slices.ContainsFunc(before, func(old display.Member) bool {
		return !slices.ContainsFunc(now, func(m display.Member) bool { return m.Store == old.Store })
	})
}

// leftIn says what keeps a store from being known to hold nothing for a transmission queue.
func leftIn(m display.Member, name, question string, a answer) string {
	depth := 0
	for queue, n := range m.Depths {
		if goesBy(queue, name) {
			depth += n
		}
	}
	switch {
	case m.State == display.Closed && depth > 0:
		return fmt.Sprintf("%s holds %s", name, command.Counted(depth, "message"))
	case m.State == display.Closed:
		return ""
	case m.State == display.Silent || question == "" || a.Question != question:
		return fmt.Sprintf("it has not answered, and last reported %s on %s", command.Counted(depth, "message"), name)
	}
	return a.Holding
}

// goesBy reports whether a stored queue is a transmission queue, or was taken over under its name.
func goesBy(queue, name string) bool { return queue == name || strings.HasPrefix(queue, name+"@") }
