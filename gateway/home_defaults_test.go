package gateway_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/stage"
)

// homeWithLogin is a home at which the gateway logs in as alice.
func homeWithLogin(s *stage.Stage, home *stage.Node, keys string) string {
	password := filepath.Join(s.TempDir(), "password")
	s.Must(os.WriteFile(password, []byte(secret), 0o600))
	return strings.Replace(homeAt(home.Address(), keys), "password_", fmt.Sprintf("user: alice, password_file: %q, password_", password), 1)
}

func TestAReportBorrowsTheGatewaysLoginOnlyIfTheFileLendsIt(t *testing.T) {
	const commands = "SYSTEM.ADMIN.COMMAND.QUEUE"
	for keys, want := range map[string]struct {
		reason                mq.Reason
		other, commands, dead []string
	}{
		"":                 {mq.NotAuthorized, []string{"bob's"}, nil, []string{"a command"}},
		"lend_login: true": {mq.OK, []string{"nobody's", "bob's"}, []string{"a command"}, nil},
	} {
		t.Run(keys, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				home := s.Start("HOME", "local_queues: {OTHER: , ZMQDR.SYNC: , "+commands+": }\n"+users(""))
				n := s.Start("GW", routes("", homeWithLogin(s, home, keys)+"local_queues: {NEAR: }\nmodel_queues: {MINE: }"))
				nobody, bob := n.Call(), s.Call(as(n, "bob", secret))
				ask := func(c *stage.Caller, queue, replyTo, body string) mq.Reason {
					return c.Put(c.Open(queue, mq.OpenOutput), 0, body, func(d *mq.Descriptor) { d.Report, d.ReplyToQ = 7*mq.ReportArrival, mq.NameOf(replyTo) })
				}
				temporary := func(pattern string) string {
					open := wire.NewOpen(queue("MINE"), mq.OpenInputShared)
					open.Object.DynamicName = mq.NameOf(pattern)
					nobody.Do(wire.TypeOpen, 0, open, "")
					return open.Object.Name.String()
				}
				s.Equal("for home", ask(nobody, "NEAR", "OTHER", "nobody's"), want.reason)
				s.Equal("for a name that home could have", ask(nobody, "NEAR", temporary("CHOSEN"), "x"), want.reason)
				s.Equal("for here, from a target, and with a password", []mq.Reason{
					ask(nobody, "NEAR", "NEAR", "x"), ask(nobody, "NEAR", temporary("T.*"), "x"), ask(nobody, "RQ", "OTHER", "x"),
					ask(bob, "NEAR", "OTHER", "bob's"), ask(bob, "NEAR", commands, "a command"),
				}, make([]mq.Reason, 5))
				s.Pass(time.Minute)
				s.Equal("where they went", [][]string{home.Bodies("OTHER"), home.Bodies(commands), n.Bodies(mq.DeadLetterQueue)}, [][]string{want.other, want.commands, want.dead})
			})
		})
	}
}

func TestAnApplicationWithNoPasswordBorrowsTheGatewaysOnlyIfTheFileLendsIt(t *testing.T) {
	for keys, want := range map[string]mq.Reason{"": mq.NotAuthorized, "lend_login: true": mq.OK} {
		t.Run(keys, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				home := s.Start("HOME", withOther+users(""))
				n := s.Start("GW", routes("", homeWithLogin(s, home, keys)))
				c := n.Call()
				s.Equal("at home, and routed", []any{put1(c, queue("OTHER"), 0, "a"), put1(c, queue("RQ"), 0, "b")}, []any{want, mq.OK})
				s.Equal("with a password of its own", put1(s.Call(as(n, "bob", secret)), queue("OTHER"), 0, "c"), mq.OK)
			})
		})
	}
}

func TestANameThatHomeProtectsIsNotServedPlain(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		home := s.Start("HOME", "local_queues: {RQ: }")
		actor := s.Act("FRONT:1414", home, stage.Protecting("RQ"))
		n := s.Start("GW", routes("", homeAt("FRONT:1414", "")+withOther+"aliases: {ALIAS: {target: RQ}}"))
		opens := func() (reasons []mq.Reason) {
			s.Pass(2 * time.Minute)
			for _, name := range []string{"RQ", "ALIAS", "OTHER"} {
				reasons = append(reasons, n.Call().TryOpen(name, mq.OpenOutput).Reason)
			}
			return reasons
		}
		refused := []mq.Reason{mq.SecurityError, mq.SecurityError, mq.OK}
		s.Equal("opens", opens(), refused)
		home.Reload(withOther)
		s.Equal("when the queue is deleted there, which leaves its policy", opens(), refused)
		home.Reload("local_queues: {RQ: }")
		actor.Follow(stage.Script{})
		s.Equal("when the policy is gone", opens(), make([]mq.Reason, 3))
	})
}

func TestALookForAPolicyGetsHomesAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		queue    string
		up, down any
	}{
		"no such queue": {"OTHER", mq.UnknownObjectName, mq.UnknownObjectName},
		"no policies":   {mq.PolicyQueue, mq.NoMsgAvailable, mq.NoMsgAvailable},
		"a policy":      {mq.PolicyQueue, "a policy", mq.ResourceProblem},
	} {
		t.Run(name, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				home := s.Start("HOME", "local_queues: {"+c.queue+": }")
				if name == "a policy" {
					home.Put(c.queue, name)
				}
				n := s.Start("GW", routes("", homeAt(home.Address(), "")))
				look := func() any {
					s.Pass(time.Minute)
					c := n.Call()
					c.Open("RQ", mq.OpenOutput)
					opened := c.TryOpen(mq.PolicyQueue, mq.OpenBrowse)
					if opened.Reason != mq.OK {
						return opened.Reason
					}
					return told(c.Get(opened.Handle, mq.GetBrowseFirst))
				}
				s.Equal("while home is up", look(), c.up)
				home.Stop()
				s.Equal("while it is down", look(), c.down)
			})
		})
	}
}

func TestWithHomeOnZOSEveryCallJoinsTheUnitByDefault(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		home := s.Start("HOME", homeQueues)
		s.Act("FRONT:1414", home, stage.Script{Answer: func(segment *wire.Segment) {
			if segment.Type == wire.TypeInquire.Reply() {
				stage.Rewrite(segment, func(r []field.Record) {
					if q := r[1].(*wire.Inquire); slices.Contains(q.Selectors, mq.AttrPlatform) {
						q.Ints[slices.Index(q.Selectors, mq.AttrPlatform)] = mq.PlatformZOS
					}
				})
			}
		}})
		n := s.Start("GW", routes("", homeAt("FRONT:1414", "")+"local_queues: {NEAR: }"))
		c := n.Call()
		rq, near := c.Open("RQ", mq.OpenOutput), c.Open("NEAR", inAndOut)
		c.Put(near, mq.PutNoSyncpoint, "stays")
		c.Put(rq, 0, "backed out")
		s.Equal("got", told(c.Get(near, 0)), "stays")
		c.BackOut()
		c.Put(rq, 0, "committed")
		c.Commit()
		s.Equal("left", []any{slices.Concat(routed(n)...), n.Bodies("NEAR")}, []any{[]string{"committed"}, []string{"stays"}})
	})
}

func TestRebindSendsOpenHandlesHomeInOrder(t *testing.T) {
	for _, keys := range []string{"bind: open", `bind: key, key: "body[0:1]"`} {
		for _, name := range []string{"X1", "RQ"} {
			t.Run(keys+" "+name, func(t *testing.T) {
				stage.Play(t, func(s *stage.Stage) {
					home := s.Start("HOME", withOther)
					n := s.Start("GW", rig.Routes{Addresses: []string{"T1:1414"}, Queue: "yield_to_home: true, " + keys, Rest: homeAt(home.Address(), "")}.String())
					c := n.Call()
					h := c.Open("RQ", mq.OpenOutput)
					c.Put(h, 0, "k1")
					home.Reload("local_queues: {RQ: }")
					s.Pass(5 * time.Second)
					s.Contains(n.Command(command.Request{Command: "rebind", Name: name}).Summary, "1 handle", "will go home")
					c.Put(h, 0, "k2") // behind one that waits for its target
					target := targets(s, 1)[0]
					s.Pass(10 * time.Second)
					s.Equal("explained", explain(s, n, command.Request{}), []routing.Step{"home"})
					s.Equal("puts", []mq.Reason{c.Put(h, 0, "k3"), c.Put(h, inUnit, "k4"), c.Commit()}, make([]mq.Reason, 3))
					s.Equal("where they went", []any{target.Bodies("EVENTS"), home.Bodies("RQ"), n.Display().Applications[0].Handles},
						[]any{[]string{"k1", "k2"}, []string{"k3", "k4"}, []gateway.Handle{{Queue: "RQ", Home: true}}})
					s.Equal("closed at home", []any{c.Close(h), len(n.Display().Applications[0].Handles)}, []any{mq.OK, 0})
				})
			})
		}
	}
}

// yielding starts a home that lacks RQ, and a gateway whose RQ has one route and yields to it.
func yielding(s *stage.Stage, queueKeys, homeKeys string) (home, gateway *stage.Node) {
	home = s.Start("HOME", withOther)
	rest := homeAt(home.Address(), homeKeys) + "local_queues: {NEAR: }"
	return home, s.Start("GW", rig.Routes{Addresses: []string{"T1:1414"}, Queue: "yield_to_home: true, " + queueKeys, Rest: rest}.String())
}

func giveBack(s *stage.Stage, home *stage.Node) {
	home.Reload("local_queues: {RQ: , ZMQDR.SYNC: }")
	s.Pass(10 * time.Second)
}

func TestRebindBreaksNoUnitOfWork(t *testing.T) {
	const mixing = "mixed_units: at_least_once"
	for name, c := range map[string]struct {
		homeKeys string
		queues   []string // each round puts to these, and commits
		options  int32
		before   int // rounds before the rebind
		atHome   int // messages of the two rounds after it
	}{
		"two recalled handles":           {"", []string{"RQ", "RQ"}, inUnit, 1, 4},
		"first in a unit":                {"", []string{"RQ", "NEAR"}, inUnit, 1, 0},
		"second in a unit":               {"", []string{"NEAR", "RQ"}, inUnit, 1, 0},
		"not used yet":                   {"", []string{"RQ", "NEAR"}, inUnit, 0, 0},
		"beside an MQPUT1":               {"", []string{"RQ", "put1"}, inUnit, 1, 0},
		"outside units":                  {"", []string{"RQ", "NEAR"}, 0, 1, 2},
		"second in a unit that may span": {mixing, []string{"NEAR", "RQ"}, inUnit, 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				home, n := yielding(s, "bind: open", c.homeKeys)
				targets(s, 1)
				app := n.Call()
				var puts []func() mq.Reason
				for _, name := range c.queues {
					put := func() mq.Reason { return put1(app, queue("NEAR"), c.options, "m") }
					if name != "put1" {
						h := app.Open(name, mq.OpenOutput)
						put = func() mq.Reason { return app.Put(h, c.options, "m") }
					}
					puts = append(puts, put)
				}
				rounds := func(count int) {
					for range count {
						s.Equal("a round", []mq.Reason{puts[0](), puts[1](), app.Commit()}, make([]mq.Reason, 3))
						s.Pass(time.Minute)
					}
				}
				rounds(c.before)
				giveBack(s, home)
				n.Command(command.Request{Command: "rebind", Name: "RQ"})
				rounds(2)
				s.Equal("at home", home.Depth("RQ"), c.atHome)
				s.Equal("logged as staying", n.Gateway.Refusals()[int(mq.UOWMixNotSupported)] == 1, c.atHome == 0)
			})
		})
	}
}

func TestAKeyGoesHomeOnlyBehindItsWaitingMessages(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		home, n := yielding(s, `bind: key, key: "body[0:1]"`, "")
		c := n.Call()
		s.Equal("put", put1(c, queue("RQ"), 0, "k1"), mq.OK)
		giveBack(s, home)
		s.Equal("put", put1(c, queue("RQ"), 0, "k2"), mq.OK)
		h := c.Open("RQ", mq.OpenOutput)
		c.Put(h, 0, "k3")
		s.Equal("explained", explain(s, n, command.Request{}), []routing.Step{"chosen"})
		target := targets(s, 1)[0]
		s.Pass(time.Minute)
		c.Put(h, 0, "k4")
		s.Equal("put", put1(c, queue("RQ"), 0, "k5"), mq.OK)
		s.Equal("where they went", [][]string{target.Bodies("EVENTS"), home.Bodies("RQ")}, [][]string{{"k1", "k2", "k3"}, {"k4", "k5"}})
	})
}

func TestReportsAndRetriesYieldToHomeAsOpensDo(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		home, n := yielding(s, "bind: open", "")
		n.Put("RQ", "dead")
		n.Command(command.Request{Command: "deadletter", Name: "X1", RemoteQueue: "EVENTS"})
		giveBack(s, home)
		c := n.Call()
		c.Put(c.Open("NEAR", mq.OpenOutput), 0, "report", expiring(7*mq.ReportExpiration, "RQ", "GW"))
		_, _ = n.Try(command.Request{Command: "retry", Name: mq.DeadLetterQueue})
		s.Pass(time.Minute)
		s.Equal("at home, routed, and dead", [][]string{home.Bodies("RQ"), n.Bodies("X1"), n.Bodies(mq.DeadLetterQueue)}, [][]string{{"report"}, nil, {"dead"}})
	})
}
