package test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/internal/rig"
	"github.com/zmqdr/zmqdr/internal/stage"
)

var (
	tortureSeed     = flag.Uint64("seed", 0, "of the torture test's schedule; 0 is random")
	tortureFaults   = flag.Int("faults", 40, "the least that each torture run applies")
	tortureMessages = flag.Int("messages", 10_000, "the least that each torture run commits")
)

// torture is producers, a gateway and three targets, under a schedule of faults.
type torture struct {
	t       *testing.T
	random  *rand.Rand
	routes  rig.Routes
	gateway *rig.Node
	targets []*rig.Node
	proxies []*rig.Proxy
	actors  []*stage.Actor
	// refusesSome makes the targets refuse the messages that reasonToRefuse picks, so that those are dead letters.
	refusesSome bool
	binds       []string      // there is a queue, and two producers, for each
	arrivals    [][]messageID // by target
	arrivedAt   map[messageID]time.Time

	lastID    atomic.Int64
	committed atomic.Int64
	mu        sync.Mutex
	units     map[int]*unit
	moves     []move

	swings int       // automatic ones, by the gateways that have been killed
	atRest resources // of the gateway, before any work
}

// tortureRoutes has a queue for each bind, all with the same routes.
func (r *torture) tortureRoutes(generation int) string {
	file := r.routes.String()
	start := strings.Index(file, "  RQ: ")
	line := file[start : start+strings.IndexByte(file[start:], '\n')+1]
	var queues string
	for _, bind := range r.binds {
		if strings.Contains(queues, bind+": {") {
			continue
		}
		queues += strings.Replace(line, "RQ: {", fmt.Sprintf("%s: {bind: %[1]s, description: g%d, ", bind, generation), 1)
	}
	return strings.Replace(file, line, queues, 1)
}

func newTorture(t *testing.T, gatewayBinary, queueKeys string) *torture {
	seed := cmp.Or(*tortureSeed, rand.Uint64())
	t.Logf("-seed %d", seed)
	r := &torture{t: t, random: rand.New(rand.NewPCG(seed, 0)), units: map[int]*unit{}, routes: rig.Routes{Queue: queueKeys, Channel: "timeout: 1s"}}
	r.binds, r.arrivedAt = []string{"open", "commit", "group", "put"}, map[messageID]time.Time{}
	r.targets, r.routes.Addresses = rig.Targets(t, binary, 3)
	for i, address := range r.routes.Addresses {
		actor, acting := actFor(t, address, stage.Script{})
		r.actors, r.proxies = append(r.actors, actor), append(r.proxies, rig.NewProxy(t, acting))
		r.routes.Addresses[i] = r.proxies[i].Address
	}
	r.gateway = rig.NewNode(t, gatewayBinary, "GW", r.tortureRoutes(0))
	return r
}

// run applies faults under load, then heals, drains and counts.
func (r *torture) run(faults []func(), leastFaults, leastMessages int) verdict {
	r.atRest = resourcesOf(r.gateway.Start().AwaitRunning())
	applied := r.underLoad([]*rig.Node{r.gateway}, faults, leastFaults, leastMessages)
	// A long run can leave more than drains in one wait, so it is only a backlog that stands still which fails.
	for left := r.backlog(); left > 0; left = r.backlog() {
		rig.Await(r.t, "the backlog to shrink", func() bool { return r.backlog() <= max(left-5000, 0) })
	}
	v := r.count(applied)
	rig.Await(r.t, fmt.Sprintf("the gateway to hold no more than its first %+v", r.atRest), func() bool { return resourcesOf(r.gateway).within(r.atRest) })
	return v
}

func (r *torture) backlog() (messages int) {
	for _, x := range r.gateway.Display().Xmitqs {
		messages += x.Depth
	}
	return messages
}

func (r *torture) underLoad(gateways []*rig.Node, faults []func(), leastFaults, leastMessages int) (applied int) {
	ctx, stop := context.WithCancel(r.t.Context())
	var producers sync.WaitGroup
	defer producers.Wait()
	defer stop()
	for n := range 2 * len(r.binds) {
		p := &producer{torture: r, number: n, bind: r.binds[n%len(r.binds)], random: rand.New(rand.NewPCG(r.random.Uint64(), 0)), address: gateways[n%len(gateways)].Address}
		producers.Go(func() { p.run(ctx) })
	}
	for ; applied < leastFaults || r.committed.Load() < int64(leastMessages); applied++ {
		r.awaitProgress()
		faults[r.random.IntN(len(faults))]()
	}
	stop()
	producers.Wait()
	for _, p := range r.proxies {
		p.Heal()
	}
	return applied
}

func (r *torture) count(applied int) verdict {
	arrivals := make([][]messageID, len(r.targets))
	for i, target := range r.targets {
		connect(r.t, target).takeEach("EVENTS", func(d *mq.Descriptor, body string) {
			id := parseID(body)
			arrivals[i] = append(arrivals[i], id)
			r.arrivedAt[id], _ = d.Origin.When()
		})
	}
	r.excuseMoved()
	r.arrivals = arrivals
	v := judge(r.units, arrivals, r.deadLetters(arrivals))
	r.countSwings()
	r.t.Logf("%d faults and %d automatic swings: %v", applied, r.swings, v)
	return v
}

// parseID gives a body that has changed an id that nobody put.
func parseID(body string) (id messageID) {
	if _, err := fmt.Sscanf(body[:min(len(body), 40)], "%d %d ", &id.unit, &id.n); err != nil || body != bodyOf(id) {
		id.unit = -1
	}
	return id
}

// firstBulkyUnit is where a torture starts whose bodies are large and do not compress.
const firstBulkyUnit = 1 << 30

// bodyOf is mostly short, and now and then spans segments or goes to a blob.
func bodyOf(id messageID) string {
	if id.unit >= firstBulkyUnit {
		filler := make([]byte, []int{2000, 20_000, 60_000, 150_000}[(id.unit+id.n)%4])
		_, _ = rand.NewChaCha8([32]byte{byte(id.unit), byte(id.unit >> 8), byte(id.n)}).Read(filler)
		return fmt.Sprintf("%d %d %s", id.unit, id.n, filler)
	}
	size := map[int]int{0: 150_000, 1: 40_000}[(id.unit*31+id.n)%2000]
	return fmt.Sprintf("%d %d %s", id.unit, id.n, strings.Repeat("x", size+id.unit%200))
}

// move is a swing or a rebind, as the ids that were given out from before its queue was last empty until its end.
type move struct{ from, to int }

// excuseMoved frees each handle or group that a move could have met.
func (r *torture) excuseMoved() {
	last := map[int]int{}
	for _, u := range r.units {
		last[u.affinity] = max(last[u.affinity], u.nextID)
	}
	for _, u := range r.units {
		u.free = slices.ContainsFunc(r.moves, func(m move) bool { return u.affinity <= m.to && last[u.affinity] >= m.from })
	}
}

func (r *torture) awaitProgress() {
	before := r.committed.Load()
	rig.Await(r.t, "producers to make progress", func() bool { return r.committed.Load() > before+100 })
}

func (r *torture) anyTarget() int { return r.random.IntN(len(r.targets)) }

func (r *torture) killGateway() { r.gateway.Kill(); r.countSwings(); r.gateway.Start() }

func (r *torture) countSwings() {
	r.swings += strings.Count(r.gateway.Output(), "messages were swung off")
}

func (r *torture) killTarget() {
	target := r.targets[r.anyTarget()]
	target.Kill()
	r.awaitProgress()
	target.Start()
}

// freeze lasts a random time, which at its longest passes the channels' timeout.
func (r *torture) freeze() {
	victim := append(r.targets[:3:3], r.gateway)[r.random.IntN(4)]
	victim.Signal(syscall.SIGSTOP)
	time.Sleep(time.Duration(r.random.ExpFloat64()*400) % 1500 * time.Millisecond)
	victim.Signal(syscall.SIGCONT)
}

// breakLink breaks the first link to reach a step. A half-open one stays so while work goes on.
func (r *torture) breakLink(step wire.Type) {
	verdict, broken := []rig.Verdict{rig.Cut, rig.HalfOpen}[r.random.IntN(2)], make(chan struct{})
	var spent atomic.Bool
	for _, p := range r.proxies {
		p.SetJudge(func(_ bool, s wire.Segment) rig.Verdict {
			if s.Type != step || spent.Swap(true) {
				return rig.Pass
			}
			close(broken)
			return verdict
		})
	}
	happens(r.t, fmt.Sprint("a break at ", step), broken)
	if r.awaitProgress(); r.random.IntN(4) == 0 {
		r.killGateway()
	}
	for _, p := range r.proxies {
		p.Heal()
	}
}

func (r *torture) breakAnyStep()      { r.breakLink(batchSteps[r.random.IntN(len(batchSteps))]) }
func (r *torture) breakCommitAnswer() { r.breakLink(wire.TypeCommit.Reply()) }
func (r *torture) reload()            { r.gateway.Reload(r.tortureRoutes(r.random.Int())) }

// swingOrRebind sometimes kills the gateway in the middle.
func (r *torture) swingOrRebind() {
	name, from := fmt.Sprint("X", r.anyTarget()+1), int(r.lastID.Load())
	began := time.Now()
	rig.Await(r.t, "older messages to leave", func() bool { return r.gateway.Xmitq(name).OldestSeconds+0.002 < time.Since(began).Seconds() })
	r.gateway.Run("stop", name)
	r.awaitProgress()
	command := rig.Start(r.t, "move", r.gateway.Command([]string{"swing", "swing", "rebind"}[r.random.IntN(3)], name))
	if r.random.IntN(3) == 0 {
		time.Sleep(time.Duration(r.random.IntN(30)) * time.Millisecond)
		r.killGateway()
	}
	command.Wait(r.t)
	r.gateway.Run("start", name)
	r.gateway.Run("retry", mq.DeadLetterQueue) // it waits for a swing that is being finished
	r.moves = append(r.moves, move{from, int(r.lastID.Load())})
}

func (r *torture) everyFault() []func() {
	return []func(){r.killGateway, r.killTarget, r.freeze, r.breakAnyStep, r.breakAnyStep, r.breakCommitAnswer, r.reload}
}

func TestTorture(t *testing.T) {
	t.Run("real queue managers' ways", func(t *testing.T) {
		slow(t)
		r := newTorture(t, binary, "swing_after: 50ms")
		r.refusesSome = true
		for target := range r.actors {
			r.act(target, stage.Script{})
		}
		v := r.run(append(r.everyFault(), r.dropPuts, r.dropPuts, r.quiesceTarget, r.quiesceTarget, r.fillTarget), *tortureFaults, *tortureMessages)
		same(t, "clean, and some were refused", []bool{v.clean(), v.dead > 0}, []bool{true, true})
	})
	t.Run("affinity", func(t *testing.T) {
		r := newTorture(t, binary, "swing_after: 50ms")
		same(t, "clean", r.run(r.everyFault(), *tortureFaults, *tortureMessages).clean(), true)
	})
	t.Run("swings", func(t *testing.T) {
		r := newTorture(t, binary, "")
		same(t, "clean", r.run(append(r.everyFault(), r.swingOrRebind, r.swingOrRebind), *tortureFaults, *tortureMessages).clean(), true)
	})
}
