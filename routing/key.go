package routing

import (
	"encoding/hex"
	"fmt"
	"math"
	"slices"

	"github.com/zmqdr/zmqdr/conf"
)

// Slots is how many slots keys hash into. That, and each hash in this file, is a promise between
// releases: gateways that share only the routing file must send a key the same way.
const Slots = 4096

// hash is FNV-1a, and then mixed, since FNV's low bits are weak.
func hash[T string | []byte](text T) uint64 {
	sum := uint64(14695981039346656037)
	for i := range len(text) {
		sum = (sum ^ uint64(text[i])) * 1099511628211
	}
	return mix(sum)
}

// mix is the finaliser of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

// SlotOf returns the slot of a key as text.
func SlotOf(key string) int { return int(hash(key) % Slots) }

// Key reads the key of a message.
type Key struct {
	name     conf.Key
	from, to int
}

// KeyNamed prepares one.
func KeyNamed(name conf.Key) Key {
	from, to, _ := name.Bytes()
	return Key{name, from, to}
}

// KeyReader returns the queue's own.
func (q *Queue) KeyReader() Key { return q.key }

// Name is as the routing file has it.
func (k Key) Name() string { return string(k.name) }

// Slot returns that of a message, if it has the key. A number's is that of its decimal text.
func (k Key) Slot(m Message) (slot int, has bool) {
	if k.to > 0 {
		data := m.Data(k.from, k.to)
		return int(hash(data) % Slots), data != nil
	}
	switch value := m.Value(string(k.name)).(type) {
	case nil:
		return 0, false
	case string:
		return SlotOf(value), true
	case []byte:
		return SlotOf(hex.EncodeToString(value)), slices.ContainsFunc(value, func(b byte) bool { return b != 0 }) // MQ's ids are zeros for none
	default:
		return SlotOf(fmt.Sprint(value)), true
	}
}

func seedOf(d conf.Destination) uint64 {
	return hash(d.Xmitq + " " + d.RemoteQueue + " " + d.RemoteQMgr)
}

// Claim is a destination's on a slot, by weighted rendezvous hashing. The strongest wins, so a new route takes slots and moves no others.
func Claim(slot int, d conf.Destination, weight int) float64 { return claim(slot, seedOf(d), weight) }

func claim(slot int, seed uint64, weight int) float64 {
	const goldenRatio = 0x9E3779B97F4A7C15
	uniform := (float64(mix(seed+uint64(slot)*goldenRatio)>>12) + 0.5) / (1 << 52)
	return float64(weight) / -math.Log(uniform)
}

// The steps that only a key's choice has.
const (
	StepSwung Step = "swung"
	StepHash  Step = "hash"
)

// standing is compared in order: put enabled, neither suspended nor swung, rank, priority. A route that is merely down or full loses nothing: its slots wait.
func (q *Queue) standing(r *Route, s State) [4]int {
	swung := s.Swung || q.SwingAfter > 0 && s.DownFor >= q.SwingAfter
	return [...]int{-int(count(s.PutDisabled)), -2*int(count(s.Suspended)) - int(count(swung)), r.Rank, r.Priority}
}

// Eligible returns the routes among which the hash decides where an empty slot goes.
func (q *Queue) Eligible(state func(*Route) State, into []*Route) []*Route {
	var best [4]int
	for _, r := range q.Routes {
		standing := q.standing(r, state(r))
		if order := slices.Compare(standing[:], best[:]); len(into) == 0 || order > 0 {
			best, into = standing, append(into[:0], r)
		} else if order == 0 {
			into = append(into, r)
		}
	}
	return into
}

// ForSlot returns the one of some routes that has the strongest claim on a slot.
func ForSlot(slot int, eligible []*Route) (best *Route) {
	strongest := 0.0
	for _, r := range eligible {
		if c := claim(slot, r.seed, r.Weight); best == nil || c > strongest {
			best, strongest = r, c
		}
	}
	return best
}

// ExplainSlot is [Queue.Explain] for a slot that is empty.
func (q *Queue) ExplainSlot(slot int, state func(*Route) State) []Step {
	chosen, fates := ForSlot(slot, q.Eligible(state, nil)), make([]Step, len(q.Routes))
	for i, r := range q.Routes {
		s := state(r)
		switch ours, best := q.standing(r, s), q.standing(chosen, state(chosen)); {
		case r == chosen:
			fates[i] = Chosen
		case ours[0] < best[0]:
			fates[i] = StepRoom
		case ours[1] < best[1] && s.Suspended:
			fates[i] = StepSuspended
		case ours[1] < best[1]:
			fates[i] = StepSwung
		case ours[2] < best[2]:
			fates[i] = StepRank
		case ours[3] < best[3]:
			fates[i] = StepPriority
		default:
			fates[i] = StepHash
		}
	}
	return fates
}
