// Package intake drains queues of other queue managers into the gateway's own, exactly once.
package intake

import (
	"maps"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
)

// Statuses lists the intakes by name.
func Statuses(site *mqi.Site) (all []Status) {
	for _, name := range slices.Sorted(maps.Keys(site.File().Intakes)) {
		s := Status{Name: name, Queue: site.File().Intakes[name].Source(), State: Starting, Left: onTheirWay(site, time.Time{})}
		if stoppedNote.Has(site.Store.Shared(), name) {
			s.State = Stopped
		}
		all = append(all, s)
	}
	return all
}
