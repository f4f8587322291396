package barrier

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/zmqdr/zmqdr/xmitq/internal/format"
)

// Tally counts the messages that wait in a store, by their tickets. The zero value is empty.
type Tally struct{ queues map[queueID]*queue }

// queueID names messages among which there can be an order.
type queueID struct {
	name, from string
	priority   byte
}

func queueOf(m *Message) queueID { return queueID{m.Class.Queue, m.Class.From, m.Priority} }

// queue counts each message in a group of byKey, and a keyed one in a group of its slot too.
type queue struct {
	byKey  []group // one for each lane and each key that the queue has had
	bySlot map[int][]group
}

// group is messages in one lane that are in order among themselves.
type group struct {
	key   string
	class *format.KeyClass // nil in byKey
	lane  *format.LaneKey
	runs  []run // by ticket
	// shuffled is the highest ticket that a move has put a lower one behind.
	shuffled uint64
}

type run struct {
	ticket   uint64
	messages int
}

func (g *group) oldest() uint64 { return g.runs[0].ticket }
func (g *group) newest() uint64 { return g.runs[len(g.runs)-1].ticket }

func (g *group) find(ticket uint64) (int, bool) {
	return slices.BinarySearchFunc(g.runs, ticket, func(r run, ticket uint64) int { return cmp.Compare(r.ticket, ticket) })
}

// Add counts n messages that are alike.
func (t *Tally) Add(m *Message, n int) { t.count(m, n) }

// Remove undoes Add, and reports whether that may end another message's wait.
func (t *Tally) Remove(m *Message, n int) (ended bool) { return t.count(m, -n) }

func (t *Tally) count(m *Message, n int) (ended bool) {
	q := t.queues[queueOf(m)]
	if q == nil {
		if t.queues == nil {
			t.queues = map[queueID]*queue{}
		}
		q = &queue{bySlot: map[int][]group{}}
		t.queues[queueOf(m)] = q
	}
	q.byKey, ended = countIn(q.byKey, group{key: m.Class.Key, lane: m.Lane}, m.Ticket, n)
	if m.Slot == NoSlot {
		return ended
	}
	groups, ended := countIn(q.bySlot[m.Slot], group{key: m.Class.Key, class: m.Class, lane: m.Lane}, m.Ticket, n)
	q.bySlot[m.Slot] = groups
	return ended // a run of byKey ends only with one of a slot
}

// countIn leaves a group that has become empty, so that a queue which keeps running empty allocates nothing.
func countIn(groups []group, like group, ticket uint64, n int) (_ []group, ended bool) {
	at := slices.IndexFunc(groups, func(g group) bool { return g.lane == like.lane && g.class == like.class && g.key == like.key })
	if at < 0 {
		at, groups = len(groups), append(groups, like)
	}
	g := &groups[at]
	i, found := g.find(ticket)
	if len(g.runs) == 0 {
		g.shuffled = 0
	} else if n > 0 && ticket < g.newest() {
		g.shuffled = g.newest()
	}
	if !found {
		g.runs = slices.Insert(g.runs, i, run{ticket: ticket})
	}
	g.runs[i].messages += n
	switch {
	case g.runs[i].messages > 0:
		return groups, false
	case i == 0 && len(g.runs) > 1:
		g.runs = g.runs[1:]
	default:
		g.runs = slices.Delete(g.runs, i, i+1)
	}
	return groups, i == 0
}

// Prune frees the memory of what is empty.
func (t *Tally) Prune() {
	isEmpty := func(g group) bool { return len(g.runs) == 0 }
	maps.DeleteFunc(t.queues, func(_ queueID, q *queue) bool {
		for slot, groups := range q.bySlot {
			q.bySlot[slot] = slices.DeleteFunc(groups, isEmpty)
		}
		maps.DeleteFunc(q.bySlot, func(_ int, groups []group) bool { return len(groups) == 0 })
		q.byKey = slices.DeleteFunc(q.byKey, isEmpty)
		return len(q.byKey) == 0
	})
}

// near yields the groups that bear on m's ticket. With each it says whether that group is apart
// from m: it may have m's key, and no lane keeps the two in order.
func (q *queue) near(m *Message) iter.Seq2[*group, bool] {
	return func(yield func(*group, bool) bool) {
		for i := range q.byKey {
			// Under another key, or none, any message may have had m's.
			if g := &q.byKey[i]; len(g.runs) > 0 && !yield(g, g.key != m.Class.Key) {
				return
			}
		}
		if m.Slot == NoSlot {
			return
		}
		groups := q.bySlot[m.Slot]
		for i := range groups {
			g := &groups[i]
			if len(g.runs) == 0 {
				continue
			}
			inOrder := g.class == m.Class && g.lane == m.Lane && g.oldest() >= g.shuffled
			if !yield(g, !inOrder && mayShareKeys(g.class, m.Class)) {
				return
			}
		}
	}
}

// between returns a group that is apart from m, and has a ticket from one up to but not including
// another, or nil.
func (t *Tally) between(m *Message, from, below uint64) *group {
	q := t.queues[queueOf(m)]
	if q == nil || from >= below {
		return nil
	}
	for g, apart := range q.near(m) {
		if !apart {
			continue
		}
		if i, _ := g.find(from); i < len(g.runs) && g.runs[i].ticket < below {
			return g
		}
	}
	return nil
}
