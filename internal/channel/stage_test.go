package channel_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/stage"
)

// pair is a gateway whose channel X1 leads, through an actor, to T1.
type pair struct {
	*stage.Stage
	gateway, target *stage.Node
	actor           *stage.Actor
}

const targetQueues = "local_queues: {EVENTS: , OTHER: , SYNC: , ZMQDR.SYNC: }"

// routesWith adds keys to the channel.
func routesWith(keys string) string {
	return fmt.Sprintf(`
routed_queues: {RQ: {routes: [{xmitq: X1, remote_queue: EVENTS, remote_qmgr: T1}]}}
remote_queues: {AUDIT: {xmitq: X1, remote_queue: OTHER, remote_qmgr: T1}}
xmitqs: {X1: {channel: {svrconn: APP.SVRCONN, conname: ibm, %s}}}`, keys)
}

const exactlyOnce, atLeastOnce = "sync_queue: SYNC, ", "sync_queue: none, "

func play(t *testing.T, keys string, script stage.Script, test func(p pair)) {
	t.Helper()
	stage.Play(t, func(s *stage.Stage) {
		p := pair{Stage: s, target: s.Start("T1", targetQueues)}
		p.actor = s.Act("ibm:1414", p.target, script)
		p.gateway = s.Start("GW", routesWith(keys))
		test(p)
	})
}

func (p pair) drainsWithin(limit time.Duration) {
	p.Helper()
	p.Within(limit, "X1 to drain", func() bool { return p.gateway.Depth("X1") == 0 })
}

// delivers demands that the target soon holds just these.
func (p pair) delivers(bodies ...string) {
	p.Helper()
	p.drainsWithin(5 * time.Second)
	p.Equal("delivered", p.target.Bodies("EVENTS"), bodies)
}

func (p pair) deadLetters() (letters []string) {
	for _, m := range p.gateway.Browse(mq.DeadLetterQueue) {
		letters = append(letters, fmt.Sprint(m.Preview, ":", m.Reason))
	}
	return letters
}

func (p pair) route() display.Route { return p.gateway.Display().Queues[0].Routes[0] }

func (p pair) command(name string) { p.gateway.Command(command.Request{Command: name, Name: "X1"}) }

// refusing refuses the messages that start with prefix.
func refusing(prefix string, reason mq.Reason) stage.Script {
	return stage.Script{Put: func(p stage.Put) mq.Reason {
		if strings.HasPrefix(p.Head, prefix) && !strings.HasSuffix(p.Queue, "SYNC") {
			return reason
		}
		return mq.OK
	}}
}

// once gives reason the first time that it is called.
func once(reason mq.Reason) func() mq.Reason {
	var spent atomic.Bool
	return func() mq.Reason {
		if spent.Swap(true) {
			return mq.OK
		}
		return reason
	}
}

// tally counts a client's segments by type.
type tally struct{ counts [256]atomic.Int64 }

func (t *tally) see(s wire.Segment)    { t.counts[s.Type].Add(1) }
func (t *tally) of(kind wire.Type) int { return int(t.counts[kind].Load()) }
