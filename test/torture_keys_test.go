package test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/rig"
)

// outOfOrder counts the messages that reached a target before an earlier one of their key had reached its own.
// A target stamps each put to a hundredth of a second, which is all that can be known between two of them.
func (r *torture) outOfOrder() (count, moves int) {
	type arrival struct {
		messageID
		target, place int
	}
	byKey := map[mq.ID][]arrival{}
	for target, ids := range r.arrivals {
		for place, id := range ids {
			key := r.units[id.unit].keyOf(id.n)
			byKey[key] = append(byKey[key], arrival{id, target, place})
		}
	}
	for _, all := range byKey {
		slices.SortFunc(all, func(a, b arrival) int { return cmp.Or(cmp.Compare(a.unit, b.unit), cmp.Compare(a.n, b.n)) })
		for i, later := range all[1:] {
			if earlier := all[i]; earlier.target == later.target && later.place < earlier.place || r.arrivedAt[later.messageID].Before(r.arrivedAt[earlier.messageID]) {
				count++
			} else if earlier.target != later.target {
				moves++
			}
		}
	}
	return count, moves
}

// changeRoutes takes one route out of the file, or none. Its transmission queue stays.
func (r *torture) changeRoutes() {
	gone := fmt.Sprintf("{xmitq: X%d, remote_queue: EVENTS, remote_qmgr: T%[1]d}, ", 1+r.random.IntN(3))
	r.gateway.Reload(strings.Replace(r.tortureRoutes(r.random.Int()), gone, "", 1))
}

// killTargetOfKeys also demands that the other routes go on delivering.
func (r *torture) killTargetOfKeys() {
	r.gateway.Reload(r.tortureRoutes(r.random.Int()))
	dead := r.anyTarget()
	r.targets[dead].Kill()
	healthy := r.targets[(dead+1)%len(r.targets)]
	before := healthy.Depth("EVENTS")
	rig.Await(r.t, "keys on a healthy route", func() bool { return healthy.Depth("EVENTS") > before+100 })
	r.targets[dead].Start()
}

func keyedTorture(t *testing.T, gatewayBinary, queueKeys string) *torture {
	r := newTorture(t, gatewayBinary, "key: Root.MQMD.CorrelId"+queueKeys)
	r.binds = slices.Repeat([]string{"key"}, 4)
	r.gateway.WriteRoutes(r.tortureRoutes(0))
	return r
}

func TestTortureWithKeys(t *testing.T) {
	r := keyedTorture(t, binary, ", swing_after: 50ms")
	v := r.run([]func(){r.killGateway, r.killTargetOfKeys, r.breakAnyStep, r.breakCommitAnswer, r.changeRoutes, r.swingOrRebind}, *tortureFaults/2, *tortureMessages)
	disordered, moves := r.outOfOrder()
	t.Logf("keys changed target %d times, and %d messages were out of order", moves, disordered)
	same(t, "clean, out of order, and whether keys moved", []any{v.clean(), disordered, moves > 0}, []any{true, 0, true})
}

func TestTortureCatchesAKeyThatOvertakes(t *testing.T) {
	t.Parallel()
	const line = "	b.queued.Add(1)\n	return b, class.Key"
	r := keyedTorture(t, withBug(t, "xmitq/keyslot.go", line, "b.target.Store(&ifEmpty)\n"+line), "")
	r.run([]func(){func() {
		r.gateway.Run("stop", "X1")
		r.awaitProgress()
		r.gateway.Run("suspend", "X1")
		r.awaitProgress()
		r.awaitProgress()
		r.gateway.Run("start", "X1")
		r.gateway.Run("resume", "X1")
	}}, 3, 0)
	disordered, _ := r.outOfOrder()
	same(t, "disorder was found", disordered > 0, true)
}
