package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// outcome is what a producer was told of a unit of work.
type outcome int

const (
	unknown outcome = iota // the connection broke
	committed
	failed // refused, or backed out
)

// unit is one unit of work of the torture test. Its messages are numbered from 0.
type unit struct {
	id, messages, producer int
	outcome                outcome
	nextID                 int // the next id to be given out when it ended
	// affinity is shared by the units whose messages must be on one target, in order. 0 is none.
	affinity int
	// free excuses it from that, since a swing or a rebind came while it was bound.
	free bool
}

// keyOf gives each producer keys of its own, so that a key's order is that of the ids.
func (u *unit) keyOf(n int) mq.ID { return mq.ID{1, byte(u.producer), byte((u.id*7 + n) % 40)} }

type messageID struct{ unit, n int }

// verdict counts messages, except for partial, which counts units.
type verdict struct{ delivered, recovered, dead, lost, duplicated, unexpected, partial, split, disordered int }

func (v verdict) String() string {
	return fmt.Sprintf("%d delivered (%d of them after an unknown outcome, %d dead-lettered), %d lost, %d duplicated, %d unexpected, %d partial units, %d on a wrong target, %d out of order",
		v.delivered, v.recovered, v.dead, v.lost, v.duplicated, v.unexpected, v.partial, v.split, v.disordered)
}

func (v verdict) clean() bool {
	return v.lost+v.duplicated+v.unexpected+v.partial+v.split+v.disordered == 0
}

// judge compares what producers were told with what each target holds, in its order, and with the dead letters.
func judge(units map[int]*unit, targets [][]messageID, dead []messageID) (v verdict) {
	v.dead = len(dead)
	type place struct {
		target int
		last   messageID
	}
	seen, arrived, places := map[messageID]bool{}, map[int]int{}, map[int]place{}
	for target, ids := range append(slices.Clip(targets), dead) {
		for _, id := range ids {
			u := units[id.unit]
			if u == nil || u.outcome == failed || id.n >= u.messages {
				v.unexpected++
				continue
			} else if seen[id] {
				v.duplicated++
				continue
			}
			seen[id] = true
			arrived[u.id]++
			v.delivered++
			if u.affinity == 0 || u.free || target == len(targets) {
				continue
			}
			if at, known := places[u.affinity]; known && at.target != target {
				v.split++
			} else if known && (id.unit < at.last.unit || id.unit == at.last.unit && id.n < at.last.n) {
				v.disordered++
			}
			places[u.affinity] = place{target, id}
		}
	}
	for _, u := range units {
		if n := arrived[u.id]; n != 0 && n != u.messages {
			v.partial++
		}
		if u.outcome == committed {
			v.lost += u.messages - arrived[u.id]
		} else {
			v.recovered += arrived[u.id]
		}
	}
	return v
}

func TestJudgeCatchesEachFault(t *testing.T) {
	units := map[int]*unit{1: {id: 1, messages: 2, outcome: committed, affinity: 7}, 2: {id: 2, messages: 2}, 3: {id: 3, messages: 1, outcome: failed}}
	a, b := messageID{1, 0}, messageID{1, 1}
	for want, targets := range map[verdict][][]messageID{
		{delivered: 2}:                           {{a, b}},
		{lost: 2}:                                {},
		{delivered: 2, duplicated: 1}:            {{a, b}, {a}},
		{delivered: 2, unexpected: 2}:            {{a, b, {3, 0}, {9, 0}}},
		{delivered: 3, recovered: 1, partial: 1}: {{a, b, {2, 1}}},
		{delivered: 2, split: 1}:                 {{a}, {b}},
		{delivered: 2, disordered: 1}:            {{b, a}},
	} {
		same(t, "verdict", judge(units, targets, nil), want)
	}
}
