package gateway_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/internal/stage"
)

const homeQueues = "local_queues: {FAR: {max_message_size: 8MiB}, OTHER: }\nmodel_queues: {HOME.MODEL: }\n"

func homeAt(address, keys string) string {
	return fmt.Sprintf("home: {channel: {svrconn: HOME.SVRCONN, conname: %q, password_without_tls: true}, %s}\n", address, keys)
}

// estate is a gateway whose home is another, behind an actor.
type estate struct {
	gateway, home *stage.Node
	actor         *stage.Actor
}

func newEstate(s *stage.Stage, homeKeys, rest string) estate {
	e := estate{home: s.Start("HOME", homeQueues)}
	e.actor = s.Act("FRONT:1414", e.home, stage.Script{})
	e.gateway = s.Start("GW", routes("", homeAt("FRONT:1414", homeKeys)+"local_queues: {NEAR: }\n"+rest))
	return e
}

func (e estate) restartHome(s *stage.Stage) {
	e.home.Stop()
	s.Pass(time.Second)
	e.home.Start()
}

// breakAt makes home's connection end in place of the next answer of a type, when home has acted on the call.
func (e estate) breakAt(t wire.Type) {
	var once sync.Once
	e.actor.Follow(stage.Script{Answer: func(s *wire.Segment) {
		if s.Type == t {
			once.Do(func() { *s = wire.Segment{Header: s.With(wire.TypeStatus, wire.FlagError|wire.FlagCloseChannel)} })
		}
	}})
}

func TestCallsCrossToHome(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "aliases: {SHORT: {target: FAR}, SHUT: {target: FAR, put: disabled}}")
		c, long := e.gateway.Call(), strings.Repeat("long", 500_000)
		far, near := c.Open("SHORT@GW", inAndOut|mq.OpenPassAll), c.Open("NEAR", inAndOut|mq.OpenPassAll)
		c.Put(far, 0, long)
		c.Put(far, 0, "reply", func(d *mq.Descriptor) { d.ReplyToQ, d.ReplyToQMgr = mq.NameOf("OTHER"), mq.NameOf("GW") })
		c.Put(near, 0, "here")
		s.Same("put by MQPUT1, and through a disabled alias", []any{put1(c, queue("SHORT"), 0, "by name"), put1(c, queue("SHUT"), 0, "")}, []any{mq.OK, mq.PutInhibited})
		got := []stage.Got{c.Get(far, 0), c.Get(near, 0), c.Get(far, 0)}
		s.Same("numbered as one conversation's", []any{got[0].Body == long, got[0].Global, got[1].Global, got[2].Global, got[2].Index}, "[true 1 2 3 2]")
		s.Same("the way back", got[2].Descriptor.ReplyToQMgr, "HOME")
		for _, to := range []int32{far, near} {
			passed := client.NewPut(mq.NewDescriptor(), mq.PutPassAll, 0)
			passed.Options.Context = far
			s.Same("context passed from home", c.Do(wire.TypePut, to, passed, "").Reason, mq.OK)
		}
		_, depth, _ := c.Inquire(far, mq.AttrCurrentDepth)
		_, _, commands := c.Inquire(c.Do(wire.TypeOpen, 0, wire.NewOpen(wire.NewObject(mq.ObjectQMgr, "", ""), mq.OpenInquire), "").Handle, mq.AttrQMgrName, mq.AttrCommandQueue)
		s.Same("inquiries", []any{depth, commands}, "[[2] [HOME SYSTEM.ADMIN.COMMAND.QUEUE]]")
		s.Same("shown", e.gateway.Display().Applications[0].Handles, "[{NEAR false   } {SHORT true   }]")
		s.Same("home's own refusals", []any{c.TryOpen("NOWHERE", mq.OpenOutput).Reason, c.Do(wire.TypeSet, far, &wire.Inquire{}, "").Reason}, []any{mq.UnknownObjectName, mq.FunctionNotSupported})
		c.Put(far, inUnit, "disconnected")
		s.Same("MQDISC commits at home", []any{c.Close(near), c.Do(wire.TypeDisconnect, 0, nil, "").Reason, e.home.Depth("FAR")}, []any{mq.OK, mq.OK, 3})
	})
}

func TestAGetWaitsAtHome(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		var demands atomic.Int32
		e.actor.Follow(stage.Script{Request: func(s wire.Segment) {
			if s.Type == wire.TypeDemand {
				demands.Add(1)
			}
		}})
		c, other := e.gateway.Call(), e.gateway.Call()
		h := c.Open("FAR", inAndOut)
		c.Demand(h, 0, wire.DemandGet)
		s.Pass(time.Hour)
		e.home.Put("FAR", "at last")
		s.Same("got, with so many demands", []any{c.Receive(), demands.Load()}, "[at last 1]")
		c.Demand(h, 0, wire.DemandGet)
		s.Pass(time.Second)
		other.Do(wire.TypeSPI, 0, spi(wire.VerbNotify, 'N', &wire.Interruption{Reason: mq.XWaitCanceled, Connection: c.ConnectionID}), "")
		s.Same("interrupted", c.Receive(), 2107)

		plain := s.Call(client.Options{Address: e.gateway.Address()}, func(l *client.Likeness) { l.Proposal.Sharing = 0 })
		plain.Send(wire.TypeGet, plain.Open("FAR", inAndOut), &wire.Get{Descriptor: mq.NewDescriptor(), Options: wire.GetOptions{Version: 3, Options: mq.GetWait | inUnit, Wait: -1}, Length: 100}, "")
		s.Pass(time.Hour)
		e.home.Put("FAR", "by MQGET")
		s.Contains(string(plain.Next().Body), "by MQGET")
		s.Same("the unit that it began", []any{plain.Put(plain.Open("RQ", mq.OpenOutput), inUnit, ""), plain.BackOut(), e.home.Depth("FAR")}, []any{mq.UOWMixNotSupported, mq.OK, 1})
	})
}

func TestHomesReasonsForLeavingAreNotPassedOn(t *testing.T) {
	for reason, want := range map[mq.Reason]mq.Reason{2009: 2549, 2161: 2102, 2162: 2549, 2202: 2102, 2203: 2549} {
		t.Run(fmt.Sprint(int(reason)), func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				e := newEstate(s, "", "")
				c := e.gateway.Call()
				h, routed := c.Open("FAR", mq.OpenOutput), c.Open("RQ", mq.OpenOutput)
				e.actor.Follow(stage.Script{Put: func(stage.Put) mq.Reason { return reason }})
				s.Same("outside and in a unit", []any{c.Put(h, 0, ""), c.Put(h, inUnit, ""), c.Put(routed, 0, "")}, []any{want, mq.ResourceProblem, mq.OK})
				e.actor.Follow(stage.Script{})
				s.Same("afterwards", c.Put(h, 0, ""), mq.OK)
			})
		})
	}
}

func TestABreakHidesNoLoss(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		c := e.gateway.Call()
		h, model := c.Open("FAR", inAndOut), c.Open("HOME.MODEL", inAndOut)
		c.Put(h, inUnit, "lost")
		e.restartHome(s)
		s.Same("a unit", []any{c.Put(h, inUnit, "its second half"), c.Commit(), e.home.Depth("FAR")}, []any{mq.OK, mq.BackedOut, 0})
		s.Same("a temporary queue", []any{c.Put(model, 0, ""), c.Get(model, 0), c.Do(wire.TypeClose, model, &wire.Close{Options: 2}, "").Reason}, []any{mq.QDeleted, 2052, mq.OK})

		c.Put(h, mq.PutAsyncResponse, "counted")
		s.Same("MQSTAT", stat(c), "[1 0 0]")
		c.Put(h, mq.PutAsyncResponse, "unconfirmed")
		c.Put(c.Open("NEAR", mq.OpenOutput), mq.PutAsyncResponse, "here")
		s.Pass(time.Second)
		e.restartHome(s)
		s.Same("MQSTAT after a break", []any{stat(c), stat(c)}, "[[1 1 2549] [0 0 0]]")

		c.Put(h, mq.PutLogicalOrder, "first", flags(mq.FlagInGroup))
		e.restartHome(s)
		s.Same("a group", []any{c.Put(h, mq.PutLogicalOrder, "second", flags(mq.FlagInGroup)), c.Put(h, mq.PutLogicalOrder, "anew")}, []any{mq.IncompleteGroup, mq.OK})

		c.Put(h, inUnit, "unknown")
		e.breakAt(wire.TypeCommit.Reply())
		s.Same("a commit", []any{c.Commit(), c.Commit()}, []any{mq.CallInterrupted, mq.OK})
		e.breakAt(wire.TypeDelivery)
		c.Demand(h, 0, wire.DemandGet)
		s.Same("a get that took a message, and the check that follows it", []any{c.Receive(), c.Get(h, 0)}, "[2549 2549]")
		e.breakAt(wire.TypeDelivery)
		s.Same("a get under syncpoint", c.Get(h, inUnit), 2102)
	})
}

func TestAListenerOutlastsHome(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		c := e.gateway.Call()
		h, routed := c.Open("FAR", inAndOut), c.Open("RQ", mq.OpenOutput)
		put := func(body string, correlation byte) {
			other := e.home.Call()
			other.Put(other.Open("FAR", mq.OpenOutput), 0, body, func(d *mq.Descriptor) { d.CorrelID = mq.ID{correlation} })
		}
		put("another's", 2)
		put("one", 1)
		c.Notify(h, wire.NoteQueueState, 0x10, false)
		c.Notify(-1, wire.NoteConnectionState, 2, false)
		c.Demand(h, 0, wire.DemandListener, func(d *wire.Demand) { d.Selection = wire.Selection{Match: mq.MatchCorrelID, CorrelID: mq.ID{1}} })
		c.Notify(-1, wire.NoteTransactionAllowed, 0, false)
		s.Same("heard", c.Receive(), "one")
		c.Demand(h, 0, wire.DemandListener)
		s.Pass(time.Second)
		e.home.Stop()
		s.Same("while home is down", []any{c.IsQuiet(time.Minute), c.Put(routed, 0, "")}, []any{true, mq.OK})
		e.home.Start()
		put("two", 1)
		got := c.Receive()
		s.Same("with its selection, and its count", []any{got, got.Index, got.Handle == h}, "[two 2 true]")

		c.Demand(h, 0, wire.DemandListener)
		e.home.Stop()
		c.Notify(-1, wire.NoteConnectionState, 0, true)
		s.Same("stopped while home is down", c.Receive(), "note 4")
		e.home.Start()
		put("three", 1)
		s.Same("once stopped", []any{c.IsQuiet(time.Minute), c.Get(h, 0), c.Close(h)}, []any{true, "three", mq.OK})
	})
}

func TestASilentHomeHoldsUpOnlyItsOwnCalls(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		c, listener := e.gateway.Call(), e.gateway.Call()
		h, routed := c.Open("FAR", mq.OpenOutput), listener.Open("RQ", mq.OpenOutput)
		listener.Demand(listener.Open("FAR", inAndOut), inUnit, wire.DemandListener)
		e.actor.Follow(stage.Script{Greeting: time.Hour, Put: func(stage.Put) mq.Reason { time.Sleep(11 * time.Second); return mq.QFull }})
		s.Same("a put", c.Put(h, 0, ""), mq.CallInterrupted)
		e.restartHome(s)
		s.Pass(2 * time.Second)
		began := time.Now()
		s.Same("a routed put beside a listener that is dialling", []any{listener.Put(routed, 0, ""), time.Since(began)}, []any{mq.OK, "0s"})
	})
}

func TestAReconnectingClientGetsItsHandlesBackWhileHomeIsDown(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		e.home.Stop()
		c := e.gateway.Call()
		s.Same("a new client", c.TryOpen("FAR", mq.OpenOutput).Reason, mq.ResourceProblem)
		c.Do(wire.TypeDisconnect, 0, nil, "")
		again := wire.NewConnect("", "again", &c.Agreed)
		again.Rest[len(again.Rest)-1] = 1
		c.Do(wire.TypeConnect, 0, again, "")
		h := c.Open("FAR", mq.OpenOutput)
		c.Notify(-1, wire.NoteReconnected, 0, false)
		s.Same("once it has them", []any{c.TryOpen("OTHER", mq.OpenOutput).Reason, c.Put(h, 0, "")}, []any{mq.ResourceProblem, mq.ResourceProblem})
		e.home.Start()
		s.Same("when home returns", []any{c.Put(h, 0, ""), e.home.Depth("FAR")}, []any{mq.OK, 1})
	})
}

func TestALongMessageThatBreaksOff(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		e.home.Put("FAR", strings.Repeat("x", 1<<20))
		for _, after := range []uint16{3, 20} {
			e.actor.Follow(stage.Script{Answer: func(segment *wire.Segment) {
				if piece := new(wire.Piece); segment.Type == wire.TypeDelivery && segment.ReadAt(0, piece) == nil && piece.Number == after {
					segment.Header = segment.With(wire.TypeStatus, wire.FlagError)
				}
			}})
			c := e.gateway.Call()
			if h := c.Open("FAR", inAndOut); after == 3 {
				s.Same("early on", c.Get(h, inUnit), 2102)
			} else {
				c.Demand(h, inUnit, wire.DemandGet)
				s.Same("once part of it has gone to the client, its connection ends", c.Ends(time.Second), true)
			}
			s.Pass(time.Second)
		}
		s.Same("at home", e.home.Depth("FAR"), 1)
	})
}

func TestMixedUnits(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "mixed_units: at_least_once", "")
		c := e.gateway.Call()
		far, near := c.Open("FAR", inAndOut), c.Open("NEAR", inAndOut)
		e.home.Put("FAR", "a", "b")
		c.Get(far, inUnit)
		c.Put(near, inUnit, "backed out")
		c.BackOut()
		c.Put(near, inUnit, c.Get(far, inUnit).Body)
		s.Same("committed", []any{c.Commit(), e.home.Bodies("FAR"), e.gateway.Bodies("NEAR")}, []any{mq.OK, "[b]", "[a]"})
		c.Put(near, inUnit, c.Get(far, inUnit).Body)
		c.Put(far, inUnit, "")
		s.Same("gets and puts on both sides", c.Get(near, inUnit), 2355)
		e.actor.Follow(stage.Script{Commit: func([]stage.Put) mq.Reason { return mq.BackedOut }})
		s.Same("when the second commit fails", []any{c.Commit(), e.home.Bodies("FAR"), e.gateway.Bodies("NEAR")}, []any{mq.OutcomeMixed, "[b]", "[a b]"})
	})
}

func TestAQueueIsHandedOverWithNoCallRefused(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		home := s.Start("HOME", "local_queues: {RQ: }")
		n := s.Start("GW", routes("yield_to_home: true", homeAt(home.Address(), "")))
		c := n.Call()
		_ = put1(c, queue("RQ"), 0, "a")
		c.Put(c.Open("RQ", mq.OpenOutput), 0, "b")
		s.Same("at home", home.Bodies("RQ"), "[a b]")
		home.Reload(withOther)
		s.Same("before the gateway has looked again", []any{put1(c, queue("RQ"), 0, "c"), routed(n)}, []any{mq.OK, "[[c] [] []]"})
	})
}

func TestQuiesceWaitsForAUnitThatIsOpenOnlyAtHome(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "mixed_units: at_least_once", "")
		c := e.gateway.Call()
		far, near := c.Open("FAR", inAndOut), c.Open("NEAR", inAndOut)
		e.home.Put("FAR", "a", "b")
		c.Get(far, inUnit)
		quiesce := command.Request{Command: "quiesce", Timeout: time.Minute}
		_, err := e.gateway.Try(quiesce)
		s.Contains(err, `"caller" at`, "is in a unit of work")
		s.Same("that unit may finish", []any{c.Put(near, inUnit, "a"), c.Commit(), c.Get(near, 0)}, []any{mq.OK, mq.OK, "a"})
		c.Get(far, inUnit)
		e.gateway.Command(quiesce)
		s.Same("one that began later may store nothing", c.Put(near, inUnit, "b"), mq.QMgrQuiescing)
	})
}
