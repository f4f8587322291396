package barrier

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/zmqdr/zmqdr/xmitq/internal/format"
)

// This is a model of a pool of two stores, whose decisions are the real ones. A seed draws a short
// script of what applications and operators do. The search then tries every order in which that can
// interleave with the stores' own steps.

var (
	scripts = flag.Uint64("scripts", 6, "how many scripts to search")
	puts    = flag.Int("puts", 3, "the messages in each, up to 4")
)

// The rules that a file can have: the first, an edit of its when, of its key, and of its bind. Each
// sends the key another way than the last. Both applications' keys are in one slot.
var (
	rules = [...]struct {
		class      format.KeyClass
		slot, lane int
	}{
		{format.KeyClass{Key: "a", Verdicts: " +w"}, 1, 0},
		{format.KeyClass{Key: "a", Verdicts: " +v"}, 1, 1},
		{format.KeyClass{Key: "b"}, 2, 0},
		{format.KeyClass{}, NoSlot, 1},
	}
	lanes [2]format.LaneKey
)

type stored struct {
	id, app, rules, lane int8 // id is from 1, in the order of acknowledgement
	behind               bool
	ticket               uint64
}

func (s stored) message() *Message {
	return &Message{Class: &rules[s.rules].class, Slot: rules[s.rules].slot, Lane: &lanes[s.lane], Ticket: s.ticket, Behind: s.behind}
}

const mostPuts = 4

// list is in the order of the lanes. It is an array, so that states can be compared.
type list [mostPuts]stored

func (l list) all() []stored {
	return slices.DeleteFunc(l[:], func(s stored) bool { return s.id == 0 })
}

func listOf(all []stored) (l list) {
	copy(l[:], all)
	return l
}

func (l list) tally() *Tally {
	t := &Tally{}
	for _, s := range l.all() {
		t.Add(s.message(), 1)
	}
	return t
}

type report struct {
	round   uint64
	waiting list
	stale   bool // the store has written since
}

type store struct {
	rules     int8
	waiting   list
	decided   list // branches that the other has confirmed. Their tickets are their barriers
	published report
	memory
}

// memory is what a crash loses.
type memory struct {
	up, drafting          bool
	round, cleared, asked uint64
	draft, seen           report
	seenQuiet             bool
}

type connection struct {
	store   int8
	barrier uint64
}

type world struct {
	stores [2]store
	apps   [2]connection
	round  uint64
	next   int // in the script
	putOn  [mostPuts + 1]int8
	lastID int8
}

// flaw is a way to get the protocol wrong.
type flaw string

const (
	noBarrier         flaw = "a connection raises no barrier"
	enterBeforeSettle flaw = "a round is entered before decisions are applied"
	quietIfDecided    flaw = "a store with a decision to apply counts as quiet"
	alwaysQuiet       flaw = "every report counts as complete"
	neverAdopted      flaw = "nobody adopts"
)

type event struct {
	kind      string
	who, what int8
}

type model struct {
	flaw
	script []event
}

func (s *store) keeper() *Keeper {
	k := &Keeper{Tally: *s.waiting.tally(), round: s.round, cleared: s.cleared}
	k.view = View{s.asked, []Other{{Round: s.seen.round, Quiet: s.seenQuiet, Waiting: TallyOf(s.seen.waiting.tally().Report())}}}
	return k
}

func (s *store) write(waiting []stored) {
	s.waiting = listOf(waiting)
	s.published.stale, s.draft.stale = true, s.drafting
}

// commit keeps a slot on the lane where it has messages.
func (s *store) commit(m stored, barrier uint64) {
	m.lane = int8(rules[m.rules].lane)
	for _, other := range s.waiting.all() {
		if other.rules == m.rules {
			m.lane = other.lane
		}
	}
	placed := m.message()
	s.keeper().Place(placed, barrier)
	m.ticket, m.behind = placed.Ticket, placed.Behind
	s.write(append(s.waiting.all(), m))
}

func (s *store) settle() {
	for _, m := range s.decided.all() {
		s.commit(m, m.ticket)
	}
	s.decided = list{}
}

func (m model) enter(s *store, round uint64) {
	if m.flaw != enterBeforeSettle {
		s.settle()
	}
	s.round = round
}

// play does the script's next event, or the first half of it. It changes nothing if that must wait.
func (m model) play(w *world) {
	e := m.script[w.next]
	app, s := &w.apps[e.who], &w.stores[e.who]
	switch e.kind {
	case "put", "commit through a peer":
		s = &w.stores[app.store]
		if !s.up {
			return
		}
		if app.barrier == 0 && rules[s.rules].slot != NoSlot && m.flaw != noBarrier {
			w.round++
			app.barrier = w.round
			m.enter(s, w.round)
			return
		}
		w.lastID++
		w.putOn[w.lastID] = app.store
		put := stored{id: w.lastID, app: e.who, rules: s.rules, ticket: app.barrier}
		if e.kind == "put" {
			s.commit(put, app.barrier)
		} else {
			s.decided = listOf(append(s.decided.all(), put))
			*app = connection{store: 1 - app.store}
		}
	case "reconnect":
		*app = connection{store: e.what % 2}
	case "edit":
		s.settle() // a branch and an edit at the same time are in no order
		s.rules = e.what
	case "swing": // of one class, as when an edit has left each its own way
		var stay, move []stored
		for _, each := range s.waiting.all() {
			if each.rules == e.what {
				each.lane = 1 - each.lane
				move = append(move, each)
			} else {
				stay = append(stay, each)
			}
		}
		if s.up {
			s.write(append(stay, move...))
		}
	case "crash":
		s.memory = memory{}
		for i := range w.apps {
			if w.apps[i].store == e.who {
				w.apps[i] = connection{store: 1 - e.who}
			}
		}
	}
	w.next++
}

// steps calls next with each state that a store can reach by one step of its own.
func (m model) steps(from world, i int, next func(w world, step string, sent stored)) {
	step := func(name string, sent stored, change func(s *store)) {
		w := from
		change(&w.stores[i])
		next(w, name, sent)
	}
	now, other := &from.stores[i], &from.stores[1-i]
	if !now.up {
		step("adopt", stored{}, func(s *store) { s.up, s.published.stale = m.flaw != neverAdopted, true })
		return
	}
	k, gates := now.keeper(), [len(lanes)]Gate{}
	var taken [len(lanes)]bool
	for at, each := range now.waiting.all() {
		if !gates[each.lane].Holds(k, each.message(), 1, 0) && !taken[each.lane] {
			taken[each.lane] = true
			step("send", each, func(s *store) { s.write(slices.Delete(s.waiting.all(), at, at+1)) })
		}
	}
	step("settle", stored{}, (*store).settle)
	switch {
	case now.drafting:
		step("publish", stored{}, func(s *store) { s.published, s.draft, s.drafting = s.draft, report{}, false })
	case now.published.stale:
		step("draft", stored{}, func(s *store) {
			m.enter(s, from.round)
			s.draft, s.drafting = report{round: s.round, waiting: s.waiting}, true
		})
	}
	if k.WantsView() {
		step("look", stored{}, func(s *store) {
			s.asked, s.seen = s.round, other.published
			s.seenQuiet = m.flaw == alwaysQuiet || !s.seen.stale && (other.decided == list{} || m.flaw == quietIfDecided)
			k := s.keeper()
			view := k.view
			k.view = View{}
			k.See(view)
			s.cleared = k.cleared
		})
	}
}

// overtakes reports whether an earlier message of the same key is left. Only a keyed put raises a
// barrier, so a later one with no key is in order only within its store.
func (w *world) overtakes(sent stored) bool {
	for _, s := range w.stores {
		for _, left := range slices.Concat(s.waiting.all(), s.decided.all()) {
			promised := rules[sent.rules].slot != NoSlot ||
				rules[left.rules].slot != NoSlot && w.putOn[left.id] == w.putOn[sent.id] && !slices.Contains(s.decided[:], left)
			if left.app == sent.app && left.id < sent.id && promised {
				return true
			}
		}
	}
	return false
}

// search returns how many states there are, and a way to one that is wrong. A store's own steps
// cannot go on for ever, so no wait is for ever if they stop only where nothing is left.
func (m model) search() (states int, wrong string) {
	seen := map[world]bool{}
	var visit func(w world)
	visit = func(w world) {
		if seen[w] || wrong != "" {
			return
		}
		seen[w] = true
		stuck := true
		follow := func(to world, step string, sent stored) {
			if wrong != "" {
				return
			}
			if to.overtakes(sent) {
				wrong = fmt.Sprintf("and message %d overtakes", sent.id)
			}
			visit(to)
			if wrong != "" {
				wrong = step + ", " + wrong
			}
		}
		for i := range w.stores {
			m.steps(w, i, func(to world, step string, sent stored) {
				stuck = stuck && to == w
				follow(to, fmt.Sprint(step, " ", i), sent)
			})
		}
		isLeft := func(s store) bool { return s.waiting != list{} || s.decided != list{} }
		if wrong == "" && stuck && slices.ContainsFunc(w.stores[:], isLeft) {
			wrong = "and a wait is for ever"
		}
		if to := w; w.next < len(m.script) {
			m.play(&to)
			follow(to, fmt.Sprint(m.script[w.next]), stored{})
		}
	}
	visit(world{stores: [2]store{{memory: memory{up: true}}, {memory: memory{up: true}}}})
	return len(seen), wrong
}

func scriptOf(seed uint64) (script []event) {
	random := rand.New(rand.NewPCG(seed, 0))
	for range *puts {
		app := int8(random.IntN(4) / 3)
		for range random.IntN(3) {
			kind := []string{"reconnect", "reconnect", "edit", "edit", "swing", "crash"}[random.IntN(6)]
			e := event{kind, int8(random.IntN(2)), int8(random.IntN(len(rules)))}
			if kind == "reconnect" {
				e.who = app
			}
			script = append(script, e)
		}
		script = append(script, event{[]string{"put", "put", "put", "commit through a peer"}[random.IntN(4)], app, 0})
	}
	return script
}

func TestKeysStayInOrderAndNoWaitIsForEver(t *testing.T) {
	total := 0
	for seed := range *scripts {
		m := model{script: scriptOf(seed)}
		states, wrong := m.search()
		if wrong != "" {
			t.Fatalf("seed %d, %v:\n%s", seed, m.script, wrong)
		}
		total += states
	}
	t.Logf("%d states of %d scripts", total, *scripts)
}

func TestTheSearchFindsEachFlaw(t *testing.T) {
	moving := []event{{kind: "put"}, {"reconnect", 0, 1}, {kind: "put"}}
	deciding := []event{{kind: "put"}, {kind: "commit through a peer"}, {kind: "put"}}
	for f, script := range map[flaw][]event{
		noBarrier: moving, alwaysQuiet: moving, enterBeforeSettle: deciding, quietIfDecided: deciding,
		neverAdopted: {{kind: "put"}, {kind: "crash"}},
	} {
		_, without := model{script: script}.search()
		_, with := model{f, script}.search()
		if without != "" || with == "" {
			t.Errorf("if %s, it finds %q, and otherwise %q", f, with, without)
		}
	}
}
