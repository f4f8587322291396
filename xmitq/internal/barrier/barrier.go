// Package barrier decides which stored messages must wait so that each key stays in order. It does
// no I/O, and nothing in it is safe for concurrent use.
//
// A lane is first in, first out, so that is enough while a key's messages share one. Otherwise they
// are ordered by tickets. A message gets its ticket at its commit and keeps it wherever it moves. It
// waits while any message that may have its key, in another lane, has a lower ticket. A wait is
// always for a lower ticket, so waits cannot form a circle. Tickets rise only when two such messages
// meet, so most messages share one, and nothing waits.
//
// The top of a ticket is its round. A pool counts rounds in its database, and a connection starts a
// new one before its first keyed put. Whatever was acknowledged before then, by any store, has a
// lower round. So that connection's messages also wait for the lower rounds of other stores, as
// their reports show them.
package barrier

import (
	"strings"

	"github.com/zmqdr/zmqdr/xmitq/internal/format"
)

// NoSlot is the slot of a message that has no key.
const NoSlot = -1

// roundShift leaves room for 16 million tickets in a round.
const roundShift = 24

// RoundOf returns the round of a ticket.
func RoundOf(ticket uint64) uint64 { return ticket >> roundShift }

// Message is what bears on a message's order. Classes and lanes are told apart by their addresses.
type Message struct {
	Class    *format.KeyClass
	Slot     int
	Priority byte
	Lane     *format.LaneKey // an empty one for each prepared unit, and nil in another store
	Ticket   uint64
	Behind   bool // it also waits for other stores
}

// Cause is what a message waits for.
type Cause struct {
	Kind Kind
	// Where is a transmission queue for [Earlier], and a store for [Peer] and [Silence].
	Where string
}

// Kind is a kind of [Cause]. It is empty for a message that need not wait.
type Kind string

// The kinds.
const (
	Earlier  Kind = "earlier"  // earlier messages in this store
	InDoubt  Kind = "in doubt" // earlier messages in a unit of work that is in doubt
	Peer     Kind = "peer"     // earlier messages in another store
	Silence  Kind = "silence"  // another store has not said what it holds. With no store named, none has been asked yet
	Takeover Kind = "takeover" // its earlier messages may be yet to be copied
)

// Keeper keeps order for one store.
type Keeper struct {
	Tally
	// TakingOver is set while a takeover is unfinished.
	TakingOver bool

	round   uint64 // of the tickets that it gives
	wanted  uint64 // the highest round in which a message is behind other stores
	cleared uint64 // other stores hold nothing that came before this round
	view    View
	lifted  map[[2]string]uint64 // by a class's Queue and From: nothing waits for a lower ticket
}

// Round returns the round of the tickets that it gives.
func (k *Keeper) Round() uint64 { return k.round }

// Enter takes up a round that the pool has reached.
func (k *Keeper) Enter(round uint64) { k.round = max(k.round, round) }

// Place gives its ticket to a message that is being committed. barrier is the round that its
// connection began, or 0.
func (k *Keeper) Place(m *Message, barrier uint64) {
	m.Ticket = max(max(k.round, barrier)<<roundShift, k.lifted[[2]string{m.Class.Queue, m.Class.From}])
	m.Behind = m.Slot != NoSlot && barrier > k.cleared
	if q := k.queues[queueOf(m)]; q != nil {
		for g, apart := range q.near(m) {
			m.Ticket = max(m.Ticket, g.newest())
			if apart && m.Ticket == g.newest() {
				m.Ticket++
			}
		}
	}
}

// Cause says what a message waits for, leaving aside those before it in its lane.
// If that takes a view of the pool, [Keeper.WantsView] says so from then on.
func (k *Keeper) Cause(m *Message) Cause {
	lifted, wasLifted := k.lifted[[2]string{m.Class.Queue, m.Class.From}]
	round, earlier := RoundOf(m.Ticket), k.between(m, lifted, m.Ticket)
	switch {
	case earlier != nil && earlier.lane.Queue == "":
		return Cause{Kind: InDoubt}
	case earlier != nil:
		return Cause{Earlier, earlier.lane.Queue}
	case m.Behind && m.Class.From != "" && k.TakingOver && !wasLifted:
		return Cause{Kind: Takeover}
	case !m.Behind || m.Class.From != "" || round <= k.cleared:
		return Cause{}
	}
	k.wanted = max(k.wanted, round)
	return k.view.cause(m, RoundOf(lifted))
}

// Lift ends every wait of a logical queue's messages for what has come before now.
func (k *Keeper) Lift(name string) {
	if k.lifted == nil {
		k.lifted = map[[2]string]uint64{}
	}
	for id, q := range k.queues {
		for _, g := range q.byKey {
			if at := [2]string{name, id.from}; id.name == name && len(g.runs) > 0 {
				k.lifted[at] = max(k.lifted[at], g.newest())
			}
		}
	}
}

// mayShareKeys is false of two classes if a when that was in force for either was true of one's
// messages and false of the other's. Such messages have different candidates by their own content, and no order between them.
func mayShareKeys(a, b *format.KeyClass) bool {
	if a.Verdicts == b.Verdicts {
		return true
	}
	for ours := range strings.FieldsSeq(a.Verdicts) {
		at := strings.Index(b.Verdicts, ours[1:])
		if at > 0 && b.Verdicts[at-1] != ours[0] && (strings.Contains(a.Whens, ours[1:]) || strings.Contains(b.Whens, ours[1:])) {
			return false
		}
	}
	return true
}
