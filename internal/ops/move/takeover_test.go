package move_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/stage"
)

type request = command.Request

var routes = rig.Routes{Addresses: []string{"T1:1414"}, Rest: "local_queues: {NEAR: }"}.String()

// stopped returns a gateway that has made its marker on the target, and then stored what put gives it.
func stopped(s *stage.Stage, put func(*stage.Node)) (old, target *stage.Node) {
	target = s.Start("T1", rig.TargetRoutes)
	old = s.Start("OLD", routes)
	target.Stop()
	put(old)
	old.Stop()
	return old, target.Start()
}

func TestAStopHoldsWhatWasTakenOver(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		old, target := stopped(s, func(n *stage.Node) { n.Put("RQ", "a") })
		for _, order := range [][]string{{"stop", "movemsgs"}, {"start", "stop"}} {
			target.Stop()
			n := s.Start("NEW"+order[0], routes)
			if order[0] == "start" {
				old = s.Start("OLDER", routes)
				old.Put("RQ", "b")
				old.Stop()
				order[0] = "movemsgs"
			}
			for _, name := range order {
				n.Command(request{Command: name, Name: map[string]string{"stop": "X1", "movemsgs": old.Dir}[name]})
			}
			before := target.Start().Depth("EVENTS")
			s.Pass(time.Minute)
			s.Equal("delivered while stopped", target.Depth("EVENTS"), before)
			_, err := n.Try(request{Command: "start", Name: "X1@" + old.Store.ID()})
			s.Contains(err, "X1 is stopped")
			n.Command(request{Command: "start", Name: "X1"})
			s.Within(time.Minute, "the delivery", func() bool { return target.Depth("EVENTS") == before+1 })
		}
	})
}

func TestWhatExpiredInAStoppedStoreIsReportedAfterATakeover(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		old, target := stopped(s, func(n *stage.Node) {
			c := n.Call()
			h := c.Open("RQ", mq.OpenOutput)
			for range 10 {
				c.Put(h, 0, "m", func(d *mq.Descriptor) { d.Expiry, d.Report, d.ReplyToQ = 100, mq.ReportExpiration, mq.NameOf("NEAR") })
			}
		})
		s.Pass(time.Minute)
		n := s.Start(old.Name, routes) // to which the reports are addressed
		n.Command(request{Command: "movemsgs", Name: old.Dir})
		s.Pass(time.Minute)
		s.Equal("reports, and deliveries", []int{n.Depth("NEAR"), target.Depth("EVENTS")}, []int{10, 0})
	})
}

func TestAFinishedTakeoverLeavesNothingAndCannotDouble(t *testing.T) {
	for name, bodies := range map[string][]string{"a backlog": {"a", "b"}, "only a marker": nil} {
		t.Run(name, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				old, target := stopped(s, func(n *stage.Node) {
					n.Put("RQ", bodies...)
					n.Put("NEAR", "local")
				})
				twin := s.TempDir()
				s.Must(os.CopyFS(twin, os.DirFS(old.Dir)))
				n := s.Start("NEW", routes)
				markers := func() (depth int) {
					for _, q := range target.Store.Queues() {
						if q.Name() != "EVENTS" {
							depth += q.Depth()
						}
					}
					return depth
				}
				s.Equal("markers before", markers(), 2)
				for range 2 {
					n.Command(request{Command: "movemsgs", Name: old.Dir})
					s.Pass(time.Minute)
				}
				_, err := n.Try(request{Command: "movemsgs", Name: twin})
				s.Contains(err, "a copy of it")
				s.Equal("what arrived", [][]string{target.Bodies("EVENTS"), n.Bodies("NEAR")}, [][]string{bodies, {"local"}})
				s.Equal("markers after", markers(), 1)
				for _, key := range n.Store.NoteKeys("") {
					s.Equal("note "+key+" is left", strings.Contains(key, old.Store.ID()), strings.HasPrefix(key, "takeover/done/"))
				}
			})
		})
	}
}

func TestATakerThatIsRestoredTakesOverAgain(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		old, _ := stopped(s, func(n *stage.Node) { n.Put("NEAR", "local") })
		n, before := s.Start("NEW", routes), s.TempDir()
		n.Stop()
		s.Must(os.CopyFS(before, os.DirFS(n.Dir)))
		n.Start().Command(request{Command: "movemsgs", Name: old.Dir})
		n.Stop()
		n.Dir = before
		n.Start().Command(request{Command: "movemsgs", Name: old.Dir})
		s.Equal("what it holds", n.Bodies("NEAR"), []string{"local"})
	})
}
