package gateway_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/rfh2"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/stage"
)

const byFirstBytes = `bind: key, key: "body[0:6]"`

// targets starts T1 and so on.
func targets(s *stage.Stage, count int) (started []*stage.Node) {
	for n := range count {
		started = append(started, s.Start(fmt.Sprint("T", n+1), rig.TargetRoutes))
	}
	return started
}

func keys(count int, suffix string) (bodies []string) {
	for n := range count {
		bodies = append(bodies, fmt.Sprintf("%06d%s", n, suffix))
	}
	return bodies
}

func TestTwoGatewaysSendEachKeyOneWay(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		ends, gateways := targets(s, 3), []*stage.Node{s.Start("A", routes(byFirstBytes, "")), s.Start("B", routes(byFirstBytes, ""))}
		for round, g := range gateways {
			for producer := range slices.Chunk(keys(10_000, fmt.Sprint(" ", round)), 500) {
				g.Put("RQ", producer...)
			}
			s.Pass(time.Second)
		}
		for _, end := range ends {
			got := end.Bodies("EVENTS")
			first, second := strings.Join(got[:len(got)/2], ","), strings.Join(got[len(got)/2:], ",")
			s.Equal("the same keys from both, in order", second, strings.ReplaceAll(first, " 0", " 1"))
			s.Equal("its share is within a tenth of its weight's", len(got) > 6000 && len(got) < 7333, true)
		}
	})
}

func explain(s *stage.Stage, n *stage.Node, r command.Request) (steps []routing.Step) {
	r.Command, r.Name = "explain", "RQ"
	result, err := n.Try(r)
	s.Must(err)
	for _, fate := range result.(*display.Explanation).Routes {
		steps = append(steps, fate.Step)
	}
	return steps
}

func TestASlotWaitsForItsRouteAndMovesOnlyInOrder(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		ends, n := targets(s, 2), s.Start("GW", routes(byFirstBytes, ""))
		n.Put("RQ", append(keys(90, "a"), "short")...)
		s.Pass(time.Second)
		waiting := n.Bodies("X3")
		s.Equal("healthy routes have delivered all but the dead one's", ends[0].Depth("EVENTS")+ends[1].Depth("EVENTS")+len(waiting), 91)
		key := waiting[0][:6]
		n.Command(command.Request{Command: "suspend", Name: "X3"})
		restart(n).Put("RQ", key+"b")
		shown := n.Display().Queues[0].Routes[2]
		s.Equal("behind its earlier one", []any{n.Depth("X3"), shown.Slots.Share, shown.Slots.Leaving > 20}, []any{len(waiting) + 1, 0.0, true})
		s.Contains(explain(s, n, command.Request{Key: &key}), "order", "chosen]")

		n.Put("RQ", key+"c")
		n.Command(command.Request{Command: "resume", Name: "X3"})
		n.Command(command.Request{Command: "swing", Name: "X3"})
		s.Pass(time.Second)
		restart(n).Put("RQ", key+"d")
		s.Pass(time.Second)
		arrived := slices.DeleteFunc(slices.Concat(ends[0].Bodies("EVENTS"), ends[1].Bodies("EVENTS")), func(body string) bool { return !strings.HasPrefix(body, key) })
		s.Equal("while its route is swung", arrived, []string{key + "a", key + "b", key + "c", key + "d"})
		third := s.Start("T3", rig.TargetRoutes)
		s.Pass(10 * time.Second)
		n.Put("RQ", key+"e")
		s.Pass(time.Second)
		s.Equal("once that runs again", third.Bodies("EVENTS"), []string{key + "e"})
	})
}

func TestABatchInDoubtHoldsOnlyItsOwnSlots(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		first, behind := s.Start("T1", rig.TargetRoutes), s.Start("T2X", rig.TargetRoutes)
		actor := s.Act("T2:1414", behind, stage.Script{})
		n := s.Start("GW", strings.Replace(rig.Routes{Addresses: []string{"T1:1414", "T2:1414"}, Queue: byFirstBytes + ", swing_after: 1s"}.String(), "remote_qmgr: T2", "remote_qmgr: T2X", 1))
		s.Pass(time.Second)
		onSecond := slices.DeleteFunc(keys(20, ""), func(key string) bool { return explain(s, n, command.Request{Key: &key})[1] != routing.Chosen })
		actor.Follow(stage.Script{Commit: func([]stage.Put) mq.Reason {
			actor.Follow(stage.Script{Connect: func(string) mq.Reason { return mq.QMgrNotAvailable }})
			return mq.ConnectionBroken
		}})
		n.Put("RQ", onSecond[0]+"a")
		s.Pass(100 * time.Millisecond)
		n.Put("RQ", onSecond[0]+"b", onSecond[1]+"a")
		s.Pass(5 * time.Second)
		s.Equal("swung", []any{first.Bodies("EVENTS"), n.Xmitq("X2").InDoubt, n.Depth("X2")}, []any{[]string{onSecond[1] + "a"}, 1, 2})
	})
}

func withProperty(c *stage.Caller, h int32, region, body string, change ...func(*mq.Descriptor)) mq.Reason {
	header := &rfh2.Header{Version: 2, Encoding: mq.EncodingBig, CCSID: mq.CCSIDUTF8, FolderCCSID: mq.CCSIDUTF8, Folders: [][]byte{[]byte("<usr><region>" + region + "</region></usr>")}}
	mq.Pad(header.Format[:], mq.FormatString)
	return c.Put(h, 0, string(field.Append(nil, field.Format{BigEndian: true}, header))+body, append(change, func(d *mq.Descriptor) { mq.Pad(d.Format[:], mq.FormatRFH2) })...)
}

func depths(n *stage.Node) []int { return []int{n.Depth("X1"), n.Depth("X2"), n.Depth("X3")} }

func TestWhenChoosesTheCandidates(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		const european = `, when: "region IN ('EU', 'UK')"`
		file := strings.NewReplacer("qmgr: T1", "qmgr: T1"+european, "qmgr: T2", "qmgr: T2"+european).Replace(routes("", ""))
		n := s.Start("GW", file)
		c := n.Call()
		h := c.Open("RQ", mq.OpenOutput)
		s.Equal("puts", []any{withProperty(c, h, "EU", "a"), withProperty(c, h, "US", "b"), withProperty(c, h, "UK", "c"), withProperty(c, h, "<broken", "d")},
			[]any{mq.OK, mq.OK, mq.OK, mq.OK})
		s.Equal("the first of a group", withProperty(c, h, "EU", "e", inGroup(1, mq.FlagInGroup)), mq.OK)
		c.Put(h, 0, "its last, with no properties", inGroup(2, mq.FlagLastInGroup))
		s.Equal("with affinity in each set", []any{depths(n), n.Browse("X1")[0].Queue}, []any{[]int{4, 0, 2}, "RQ"})
		s.Equal("explained", explain(s, n, command.Request{Properties: []string{"region=UK"}}), []routing.Step{"depth", "chosen", "when"})

		restart(n).Command(command.Request{Command: "swing", Name: "X1", To: "X3"})
		n.Command(command.Request{Command: "swing", Name: "X3"})
		s.Equal("swings that would leave the candidates", depths(n), []int{4, 0, 2})
		n.Command(command.Request{Command: "swing", Name: "X1"})
		s.Pass(time.Second)
		n.Command(command.Request{Command: "deadletter", Name: "X2", OlderThan: time.Millisecond})
		n.Reload(strings.ReplaceAll(file, "'UK'", "'CH'"))
		n.Command(command.Request{Command: "retry", Name: mq.DeadLetterQueue})
		s.Equal("swung, and retried by the edited when", depths(n), []int{0, 2, 4})
	})
}

func TestDispPointsOutAHandleThatHoldsTheTraffic(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		ends, n := targets(s, 3), s.Start("GW", routes("", ""))
		s.Pass(time.Second)
		c := n.Call()
		h := c.Open("RQ", mq.OpenOutput)
		s.Equal("at first", n.Display().Queues[0].Advice, []string{})
		for range 40 {
			c.Put(h, 0, "")
		}
		s.Contains(n.Display().Queues[0].Advice, "nearly all the traffic goes to X1", "bind: key")
		ends[0].Stop()
		c.Put(h, 0, "")
		s.Pass(time.Second)
		s.Contains(n.Display().Queues[0].Advice, "X1 is not available", "swing_all")
	})
}

func ccdtOf(members ...string) []byte {
	var entries []string
	for _, name := range members {
		for _, qmgr := range []string{"UNIFORM", name} {
			entries = append(entries, fmt.Sprintf(`{"name": "APP.SVRCONN", "clientConnection": {"queueManager": %q, "connection": [{"host": %q, "port": 1414}]}}`, qmgr, name))
		}
	}
	return []byte(`{"channel": [` + strings.Join(entries, ",") + "]}")
}

func TestRoutesFromACCDT(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		ends, path := targets(s, 3), filepath.Join(s.TempDir(), "ccdt.json")
		n := s.Start("GW", fmt.Sprintf("routed_queues: {RQ: {discover: {ccdt: %q, remote_queue: EVENTS, refresh: 5s, channel: {sync_queue: SYNC}}}}", path))
		list := func(table []byte) (names []string) {
			s.Must(os.WriteFile(path, table, 0o600))
			s.Pass(6 * time.Second)
			for _, r := range n.Display().Queues[0].Routes {
				names = append(names, r.Xmitq)
			}
			return names
		}
		s.Equal("with no list yet", put1(n.Call(), queue("RQ"), 0, ""), mq.ClusterResolutionError)
		s.Equal("found", list(ccdtOf("T1", "T2")), []string{"RQ.T1", "RQ.T2"})
		c := n.Call()
		h := c.Open("RQ", mq.OpenOutput)
		ends[0].Stop()
		c.Put(h, 0, "backlog")
		s.Equal("one has left, and one has come", list(ccdtOf("T2", "T3")), []string{"RQ.T2", "RQ.T3"})
		c.Put(h, 0, "new")
		for problem, table := range map[string][]byte{"lists nobody": ccdtOf(), "ccdt.json:1:": []byte("<html>"), "past the limit": make([]byte, 2<<20)} {
			s.Must(os.WriteFile(path, table, 0o600))
			restart(n)
			s.Equal("the last good list", list(table), []string{"RQ.T2", "RQ.T3"})
			s.Contains(n.Display().Queues[0].Discovery.Problem, problem)
		}
		s.Pass(2 * time.Minute)
		ends[0].Start()
		s.Pass(20 * time.Second)
		s.Equal("delivered, and the channels", []any{ends[0].Bodies("EVENTS"), ends[1].Depth("EVENTS") + ends[2].Depth("EVENTS"), len(n.Display().Xmitqs)},
			[]any{[]string{"backlog"}, 1, 2})
	})
}

func priority(p int32) func(*mq.Descriptor) { return func(d *mq.Descriptor) { d.Priority = p } }

func whenOn(file, selector string, targets ...string) string {
	for _, target := range targets {
		file = strings.Replace(file, "qmgr: "+target, fmt.Sprintf("qmgr: %s, when: %q", target, selector), 1)
	}
	return file
}

func TestAnEditOfWhenFreesHandles(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", routes("", ""))
		c := n.Call()
		h := c.Open("RQ", mq.OpenOutput)
		n.Reload(whenOn(routes("", ""), "JMSPriority = 4", "T1", "T2"))
		c.Put(h, 0, "")
		s.Equal("a handle whose route has got a when", depths(n), []int{0, 0, 1})
	})
}

func TestAMessageAfterASegmentedOneChoosesAgain(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", whenOn(routes("bind: put", ""), "JMSPriority = 4", "T1", "T2"))
		c := n.Call()
		h, options := c.Open("RQ", mq.OpenOutput), int32(mq.PutLogicalOrder|inUnit)
		c.Put(h, options, "first", flags(mq.FlagInGroup|mq.FlagSegment), priority(4))
		c.Put(h, options, "second", flags(mq.FlagInGroup|mq.FlagLastSegment), priority(4))
		c.Put(h, options, "other", flags(mq.FlagLastInGroup), priority(0))
		c.Commit()
		s.Equal("routed", routed(n), [][]string{{"first", "second"}, nil, {"other"}})
	})
}

func TestNoOpenOptionTurnsKeysOff(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", routes(byFirstBytes, ""))
		c := n.Call()
		for _, option := range []int32{0, mq.OpenBindOnOpen, mq.OpenBindOnGroup, mq.OpenBindNotFixed} {
			h := c.Open("RQ", mq.OpenOutput|option)
			for _, body := range keys(50, "") {
				c.Put(h, 0, body)
			}
		}
		for _, bodies := range routed(n) {
			s.Equal("one route's keys", bodies, slices.Repeat(bodies[:max(len(bodies)/4, 1)], 4))
		}
	})
}

func TestMessagesWithoutTheirKey(t *testing.T) {
	for keys, want := range map[string][]any{
		"key: Pnr":                      {1, int64(30), true},
		"key: Pnr, without_key: spread": {3, int64(30), false},
	} {
		t.Run(keys, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				n := s.Start("GW", routes("bind: key, "+keys, ""))
				n.Put("RQ", stage.Numbered("m", 30)...)
				used := slices.DeleteFunc(routed(n), func(bodies []string) bool { return bodies == nil })
				isProblem := func() bool { return strings.Contains(fmt.Sprint(n.Display().Problems), "lack its key, Pnr") }
				s.Equal("routes used, counted, and a problem", []any{len(used), n.Display().Queues[0].WithoutKey.Messages, isProblem()}, want)
				n.Reload(routes("bind: key, key: JMSMessageID", ""))
				s.Equal("after the key is corrected", n.Display().Queues[0].WithoutKey.Most, false)
			})
		})
	}
}
