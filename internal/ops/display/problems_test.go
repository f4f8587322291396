package display

import (
	"fmt"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/mq"
)

func TestEachKindOfProblem(t *testing.T) {
	now := time.Now()
	healthy := func() *Snapshot {
		return &Snapshot{
			Time: now, Store: Store{FreeBytes: 2 << 30}, Home: &Home{QMgr: "H"}, Branches: []gateway.Branch{{ID: "b", State: "prepared", Since: now}},
			Queues:      []Queue{{Name: "RQ", Routes: []Route{{Xmitq: "X", RemoteQueue: "Q", RemoteQMgr: "T", FarEnd: &FarEnd{}}}}},
			Xmitqs:      []Xmitq{{Contents: Contents{Name: "X", Depth: 3, MaxDepth: 9}, ChannelState: channel.Running}},
			LocalQueues: []Contents{{Name: mq.DeadLetterQueue}},
		}
	}
	for want, spoil := range map[string]func(*Snapshot, *Xmitq){
		"": func(_ *Snapshot, x *Xmitq) { x.Suspended, x.ChannelState, x.Depth = true, channel.Stopped, 0 },
		"X is down 3 [RQ] zmqdr swing X --dry-run":                                               func(_ *Snapshot, x *Xmitq) { x.ChannelState = channel.Retrying },
		"X is stopped 3 [RQ] zmqdr start X":                                                      func(_ *Snapshot, x *Xmitq) { x.Suspended, x.ChannelState = true, channel.Stopped },
		"X has a batch or a marker in doubt 3 [RQ] zmqdr resolve X":                              func(_ *Snapshot, x *Xmitq) { x.InDoubt = 1 },
		"X cannot deliver to a queue 3 [RQ] zmqdr browse X":                                      func(_ *Snapshot, x *Xmitq) { x.Problem = "Q is refused" },
		"X is full 9 [RQ] zmqdr browse X":                                                        func(_ *Snapshot, x *Xmitq) { x.Depth = 9 },
		"Nothing reads Q on T 0 [RQ] zmqdr explain RQ":                                           func(d *Snapshot, _ *Xmitq) { d.Queues[0].Routes[0].FarEnd.Unread = true },
		"There are dead letters 2 [] zmqdr browse ZMQDR.DEAD.LETTER":                             func(d *Snapshot, _ *Xmitq) { d.LocalQueues[0].Depth = 2 },
		"Branch b is still prepared 0 [] zmqdr resolve b":                                        func(d *Snapshot, _ *Xmitq) { d.Time = now.Add(time.Hour) },
		"The store is low on room 0 [] ":                                                         func(d *Snapshot, _ *Xmitq) { d.Store.FreeBytes = 1 << 20 },
		"Puts are refused 0 [] ":                                                                 func(d *Snapshot, _ *Xmitq) { d.Store = Store{Problem: "full"} },
		"Home queue manager H is not available 0 [] ":                                            func(d *Snapshot, _ *Xmitq) { d.Home.Problem = "down" },
		"The routing file was refused, and the last good one stays in use 0 [] zmqdr check FILE": func(d *Snapshot, _ *Xmitq) { d.Config.Error = "bad" },
	} {
		d, got := healthy(), ""
		spoil(d, &d.Xmitqs[0])
		for _, p := range d.FindProblems() {
			got += fmt.Sprint(p.Title, " ", p.Messages, " ", p.Queues, " ", p.Command)
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
