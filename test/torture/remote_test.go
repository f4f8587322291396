package torture

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/stage"
)

// remote stands for a queue manager. Gateways reach it over a link that can break, and then
// through an actor that can misbehave.
type remote struct {
	*rig.Node
	actor *stage.Actor
	link  *rig.Proxy
}

func newRemote(t *testing.T, name string) *remote {
	n := rig.NewNode(t, binary, name, rig.TargetRoutes).Start()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	dial := func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", n.Address) }
	return &remote{n, stage.NewActor(t, listener, dial, stage.Script{}), rig.NewProxy(t, listener.Addr().String())}
}

func (r *run) addHome() {
	n := rig.NewNode(r.t, binary, "HOME", rig.TargetRoutes).Start()
	r.home = &remote{Node: n, link: rig.NewProxy(r.t, n.Address)}
	r.file.home = r.home.link.Address
}

func (r *run) killTarget() { r.outage(pick(r.random, r.targets...)) }
func (r *run) killHome()   { r.outage(r.home) }

func (r *run) outage(of *remote) {
	of.Kill()
	r.meanwhile()
	of.Start()
}

func (r *run) breakAnyStep() {
	r.breakLink(pick(r.random, rig.BatchSteps...), r.targets...)
}

func (r *run) breakCommitAnswer() { r.breakLink(wire.TypeCommit.Reply(), r.targets...) }

func (r *run) breakLinkToHome() {
	steps := []wire.Type{wire.TypePut.Reply(), wire.TypeCommit, wire.TypeCommit.Reply()}
	if r.has("xa") && r.has("spanning") {
		steps = append(steps, wire.TypeXAPrepare.Reply(), wire.TypeXACommit, wire.TypeXACommit.Reply())
	}
	r.breakLink(pick(r.random, steps...), r.home)
}

// breakLink breaks the first link to reach a step. A half-open one stays so while work goes on.
func (r *run) breakLink(step wire.Type, among ...*remote) {
	verdict := pick(r.random, rig.Cut, rig.HalfOpen)
	var broken atomic.Bool
	for _, each := range among {
		each.link.SetJudge(func(_ bool, s wire.Segment) rig.Verdict {
			if s.Type != step || broken.Swap(true) {
				return rig.Pass
			}
			return verdict
		})
		defer each.link.Heal()
	}
	r.awaitChance(&broken)
	r.meanwhile()
}

// follow gives every target a script, on top of its refusals of single messages.
func (r *run) follow(script stage.Script) {
	others := script.Put
	script.Put = func(p stage.Put) mq.Reason {
		if id, ok := parseID(p.Head); ok && r.reasonToRefuse(id) != mq.OK {
			return r.reasonToRefuse(id)
		}
		if others == nil {
			return mq.OK
		}
		return others(p)
	}
	for _, target := range r.targets {
		target.actor.Follow(script)
	}
}

func (r *run) followNoScript() { r.follow(stage.Script{}) }

// reasonToRefuse picks one message in 500, for one of several reasons. The last is in no table.
func (d draw) reasonToRefuse(id messageID) mq.Reason {
	if n := id.unit*37 + id.n; n%500 == 0 && d.has("refusals") {
		return []mq.Reason{2141, 2490, mq.MsgTooBigForQ, 2999}[n/500%4]
	}
	return mq.OK
}

// misbehave has the targets follow a script until it has acted, and work has gone on.
func (r *run) misbehave(acted *atomic.Bool, script stage.Script) {
	r.follow(script)
	r.awaitChance(acted)
	r.meanwhile()
	r.followNoScript()
}

func (r *run) dropPuts() {
	var acted atomic.Bool
	var puts atomic.Int64
	every := 1 + r.random.Int64N(40)
	r.misbehave(&acted, stage.Script{Put: func(stage.Put) mq.Reason {
		if puts.Add(1)%every != 0 {
			return mq.OK
		}
		acted.Store(true)
		return stage.Drop
	}})
}

// quiesceTargets answers a put with 2202, or a commit with 2203 though it takes effect.
func (r *run) quiesceTargets() {
	var acted atomic.Bool
	answer := func(reason mq.Reason) mq.Reason {
		acted.Store(true)
		return reason
	}
	r.misbehave(&acted, pick(r.random,
		stage.Script{Put: func(stage.Put) mq.Reason { return answer(mq.ConnectionQuiescing) }},
		stage.Script{Commit: func([]stage.Put) mq.Reason { return answer(mq.ConnectionStopping) }}))
}

// fillTargets fills a queue, or the log, part of the way through a batch.
func (r *run) fillTargets() {
	var acted atomic.Bool
	var room atomic.Int64
	room.Store(r.random.Int64N(100))
	reason := pick(r.random, mq.QFull, mq.ResourceProblem)
	r.misbehave(&acted, stage.Script{Put: func(p stage.Put) mq.Reason {
		if reason == mq.QFull && p.Queue != remoteQueue || room.Add(-1) >= 0 {
			return mq.OK
		}
		acted.Store(true)
		return reason
	}})
}
