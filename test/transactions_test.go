package test

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/plant"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
)

var transactions = flag.Int("transactions", 300, "the least that Narayana commits")

func TestIBMXACalls(t *testing.T) {
	for name, client := range map[string]rig.Client{"oldest": rig.Oldest, "usual": rig.Usual, "with home": rig.Usual} {
		t.Run(name, func(t *testing.T) {
			needsJava(t)
			rest := withLocalQueue
			if name == "with home" {
				rest = homeAt(node(t, "HOME", withLocalQueue).Start(), "")
			}
			gateway, targets := gatewayTo(t, 1, &rig.Routes{Rest: rest})
			proxy, calls := rig.NewProxy(t, gateway.Address), make(chan wire.Segment, 1000)
			proxy.SetJudge(func(_ bool, s wire.Segment) rig.Verdict {
				if s.Type.IsXA() && s.Type != wire.TypeXARecover { // which the gateway never sends
					calls <- wire.Segment{Header: s.Header, Body: bytes.Clone(s.Body)}
				}
				return rig.Pass
			})
			launch(t, client, "Xa.calls", "address="+proxy.Address).passes()
			weWriteXAAsIBMDoes(t, calls)
			same(t, "delivered", delivered(t, gateway, targets...)[0], []string{"one phase", "two phases", "two phases"})
		})
	}
}

// weWriteXAAsIBMDoes writes each call again, as the gateway would to home. Only padding, which IBM's client does not clear, may differ.
func weWriteXAAsIBMDoes(t *testing.T, calls chan wire.Segment) {
	types := map[wire.Type]bool{}
	for len(calls) > 0 {
		s := <-calls
		call, err := s.XA()
		rig.Must(t, err)
		ours, meaningful := call.Segment(s.Header).Body, 16+6+len(call.XID.Global)+len(call.XID.Branch)
		if call.XID.Global == "" {
			meaningful = 16 + 1 + len(call.Info)
		}
		same(t, s.Type.String(), []any{len(ours), ours[:meaningful]}, []any{len(s.Body), s.Body[:meaningful]})
		types[s.Type] = true
	}
	same(t, "at least six kinds of call", len(types) >= 6, true)
}

// bookings is an application with a database and a transaction manager, behind a proxy that times the faults.
type bookings struct {
	t        *testing.T
	settings []string
	gateway  *rig.Node
	targets  []*rig.Node
	proxy    *rig.Proxy
	app      ibm
	settled  func() // waits for what follows recovery; may be nil
	before   int    // commits by earlier runs of the application
}

func newBookings(t *testing.T, manager, gatewayBinary string) *bookings {
	targets, addresses := rig.Targets(t, binary, 2)
	b := &bookings{t: t, targets: targets, gateway: rig.NewNode(t, gatewayBinary, "GW", rig.Routes{Addresses: addresses, Queue: "bind: put"}.String())}
	b.proxy = rig.NewProxy(t, b.gateway.Address)
	b.settings = []string{"manager=" + manager, "dir=" + t.TempDir(), "address=" + b.proxy.Address}
	return b
}

func (b *bookings) booked() int { return b.before + strings.Count(b.app.Output(), "booked\n") }

func (b *bookings) killGateway() { b.gateway.Kill(); b.gateway.Start() }

func (b *bookings) killTarget() {
	target := b.targets[rand.IntN(len(b.targets))]
	target.Kill()
	target.Start()
}

func (b *bookings) killApplication() {
	b.app.Kill()
	b.before, b.app = b.booked(), launch(b.t, rig.Jakarta, "Bookings.book", b.settings...)
}

// at returns a fault that strikes while a segment of a type is on its way, and loses that segment.
func (b *bookings) at(step wire.Type, fault func()) func() {
	return func() {
		happens(b.t, fmt.Sprint(step), b.proxy.Once(step, rig.Silence))
		fault()
		b.proxy.Heal()
	}
}

// run applies each fault once, in a random order, and counts the rows with no message and the messages with no row of their own.
func (b *bookings) run(least int, faults ...func()) (lost, extra int) {
	b.app = launch(b.t, rig.Jakarta, "Bookings.book", b.settings...)
	progress := func() {
		goal := b.booked() + least/(len(faults)+1) + 1
		rig.Await(b.t, "bookings", func() bool { return b.booked() >= goal })
	}
	for _, i := range rand.Perm(len(faults)) {
		progress()
		faults[i]()
	}
	progress()
	b.app.Kill()
	settling := launch(b.t, rig.Jakarta, "Bookings.settle", b.settings...)
	settling.passes()
	if b.settled != nil {
		b.settled()
	}
	balance := map[string]int{}
	for _, row := range regexp.MustCompile(`(?m)^row (.*)`).FindAllStringSubmatch(settling.Output(), -1) {
		balance[row[1]]++
	}
	rows := len(balance)
	for _, id := range slices.Concat(delivered(b.t, b.gateway, b.targets...)...) {
		balance[id]--
	}
	for _, n := range balance {
		lost, extra = lost+max(n, 0), extra+max(-n, 0)
	}
	b.t.Logf("%d faults, %d rows, %d with no message, %d messages too many", len(faults), rows, lost, extra)
	same(b.t, "enough rows", rows >= least, true)
	return lost, extra
}

func TestIBMGlobalTransactions(t *testing.T) {
	for manager, count := range map[string]int{"Narayana": *transactions, "Atomikos": 50} {
		t.Run(manager, func(t *testing.T) {
			needsJava(t)
			b := newBookings(t, manager, binary)
			b.gateway.Start()
			faults := []func(){b.at(wire.TypeXACommit, b.killGateway), b.at(wire.TypeXAPrepare.Reply(), b.killApplication), b.killTarget}
			for range count / 1000 {
				faults = append(faults, b.killGateway, b.killTarget, b.at(wire.TypeXAPrepare.Reply(), b.killGateway), b.at(wire.TypeXACommit.Reply(), b.killGateway), b.at(wire.TypeXACommit, b.killApplication))
			}
			lost, extra := b.run(count, faults...)
			same(t, "lost and extra", []int{lost, extra}, []int{0, 0})
		})
	}
}

func TestIBMCatchesAForgottenBranch(t *testing.T) {
	needsJava(t)
	b := newBookings(t, "Narayana", rig.WithBug(t, plant.ForgottenBranch))
	b.gateway.Start()
	lost, _ := b.run(20, b.at(wire.TypeXACommit, b.killGateway))
	same(t, "losses were found", lost > 0, true)
}

func TestIBMSpringForwardsExactlyOnce(t *testing.T) {
	needsJava(t)
	home := node(t, "HOME", "local_queues: {OTHER: , SYNC: }").Start()
	link := rig.NewProxy(t, home.Address)
	gateway, targets := gatewayTo(t, 2, &rig.Routes{Rest: homeAtAddress(link.Address, ", sync_queue: SYNC")})
	app := launch(t, rig.Jakarta, "Spring.forward", at(gateway))
	steps := []wire.Type{wire.TypeDemand, wire.TypeDelivery, wire.TypeNotification, wire.TypePut, wire.TypePut.Reply(), wire.TypeCommit, wire.TypeCommit.Reply()}
	bodies, feeder := numbered("m", 5000), connect(t, home)
	feed, round := feeder.output("OTHER"), 0
	for portion := range slices.Chunk(bodies, 250) {
		step, verdict, kills := steps[round%len(steps)], []rig.Verdict{rig.Cut, rig.HalfOpen}[round/len(steps)%2], round >= 17
		if kills {
			step, verdict = []wire.Type{wire.TypePut.Reply(), wire.TypeCommit, wire.TypeCommit.Reply()}[round%3], rig.Silence
		}
		struck := link.Once(step, verdict)
		for _, body := range portion {
			d := mq.NewDescriptor()
			mq.Pad(d.Format[:], "MQSTR")
			rig.Must(t, feed.try(d, mq.PutSyncpoint, body))
		}
		rig.Must(t, feeder.Commit())
		happens(t, fmt.Sprint("a break at ", step), struck)
		if kills {
			gateway.Kill()
			gateway.Start()
		}
		link.Heal()
		rig.Await(t, "home's queue to empty", func() bool { return home.Depth("OTHER") == 0 })
		round++
	}
	app.passes()
	same(t, "arrived", slices.Sorted(slices.Values(slices.Concat(delivered(t, gateway, targets...)...))), slices.Sorted(slices.Values(bodies)))
}

func TestAStandbyTakesOverAPreparedBranch(t *testing.T) {
	t.Parallel()
	active, targets := gatewayTo(t, 1, &rig.Routes{})
	standby := *active
	standby.Flags = []string{"--standby"}
	standby.Launch()
	xid := wire.XID{Format: 1, Global: "booking"}
	xa := func(a app, call wire.Type, flags int32) {
		code, err := a.XA(call, flags, xid)
		same(t, call.String(), []any{code, err}, []any{mq.XAOK, nil})
	}
	a := connect(t, active)
	xa(a, wire.TypeXAStart, 0)
	a.output("RQ").putWith(mq.PutSyncpoint, "prepared")
	xa(a, wire.TypeXAEnd, mq.XASuccess)
	xa(a, wire.TypeXAPrepare, 0)
	active.Kill()
	standby.AwaitOutput(t, "the gateway is ready")
	_, metrics := standby.Fetch("/metrics")
	contains(t, standby.Run("disp", "--json")+metrics, "1.626f6f6b696e67.", `zmqdr_prepared_branches{qmgr="GW"} 1`)
	xa(connect(t, &standby), wire.TypeXACommit, 0)
	same(t, "delivered", delivered(t, &standby, targets...), [][]string{{"prepared"}})
}
