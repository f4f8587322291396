package ops

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/xmitq"
	"github.com/zmqdr/zmqdr/xmitq/note"
)

// listingLasts is how long a listing of the pool counts as current.
const listingLasts = 5 * time.Second

// reportNote, with a store's id, is what that store's holder tells the pool about itself.
var reportNote = note.JSON[report]("report/")

type report struct {
	display.Setup
	Epoch   int64                     `json:"epoch"`             // of the lease under which it was written
	Intakes map[string]display.Holder `json:"intakes,omitempty"` // whose sources it has open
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
	r := report{Epoch: o.Store.Epoch(), Intakes: o.view.HeldIntakes(), Setup: display.Setup{
		Version: o.Version, Digest: config.Digest, Key: o.Store.KeyID(), LeaseSeconds: o.Store.Lease().Seconds(), Since: config.LoadedAt,
	}}
	if reportNote.Holds(shared, o.Store.ID(), r) {
		return nil
	}
	return reportNote.Set(shared, o.Store.ID(), r)
}

// members describes each store that may hold messages.
func (o *Operator) members(seen *listing) (members []display.Member) {
	for _, l := range seen.stores {
		if l.IsSpent() {
			continue
		}
		r := reportNote.Get(o.Store.Shared(), l.ID)
		if r.Epoch != l.Epoch {
			r = report{Setup: display.Setup{Since: time.UnixMicro(l.Epoch)}} // an epoch is the time of its claim
		}
		m := display.Member{Store: l.ID, Owner: l.Owner, State: display.Served, Epoch: l.Epoch, Depths: l.Depths, Intakes: r.Intakes, Setup: r.Setup}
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
	}
	slices.SortFunc(members, func(a, b display.Member) int { return strings.Compare(a.Store, b.Store) })
	return members
}

// currentMembers waits for a listing that is newer than the call.
func (o *Operator) currentMembers(ctx context.Context) ([]display.Member, error) {
	asked := time.Now()
	err := await(ctx, listingLasts, func(string) {}, func() (string, error) {
		if o.listing.Load().at.Before(asked) {
			return "the database has not listed the pool's stores", nil
		}
		return "", nil
	})
	return o.members(o.listing.Load()), err
}

// depthOf is what a store last reported on a queue, or for "" on all.
func depthOf(m display.Member, name string) (depth int) {
	for queue, n := range m.Depths {
		if name == "" || goesBy(queue, name) {
			depth += n
		}
	}
	return depth
}

// goesBy reports whether a stored queue is a transmission queue, or was taken over under its name.
func goesBy(queue, name string) bool { return queue == name || strings.HasPrefix(queue, name+"@") }
