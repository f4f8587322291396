package gateway_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/stage"
)

const homeQueues = "local_queues: {FAR: {max_message_size: 8MiB}, OTHER: , ZMQDR.SYNC: }\nmodel_queues: {HOME.MODEL: }\n"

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
		s.Equal("put by MQPUT1, and through a disabled alias", []any{put1(c, queue("SHORT"), 0, "by name"), put1(c, queue("SHUT"), 0, "")}, []any{mq.OK, mq.PutInhibited})
		got := []stage.Got{c.Get(far, 0), c.Get(near, 0), c.Get(far, 0)}
		s.Equal("numbered as one conversation's", []any{got[0].Body == long, got[0].Global, got[1].Global, got[2].Global, got[2].Index},
			[]any{true, int32(1), int32(2), int32(3), int32(2)})
		s.Equal("the way back", got[2].Descriptor.ReplyToQMgr, mq.Name{0x48, 0x4f, 0x4d, 0x45, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20})
		for _, to := range []int32{far, near} {
			passed := client.NewPut(mq.NewDescriptor(), mq.PutPassAll, 0)
			passed.Options.Context = far
			s.Equal("context passed from home", c.Do(wire.TypePut, to, passed, "").Reason, mq.OK)
		}
		_, depth, _ := c.Inquire(far, mq.AttrCurrentDepth)
		_, _, commands := c.Inquire(c.Do(wire.TypeOpen, 0, wire.NewOpen(wire.NewObject(mq.ObjectQMgr, "", ""), mq.OpenInquire), "").Handle, mq.AttrQMgrName, mq.AttrCommandQueue)
		s.Equal("inquiries", []any{depth, commands}, []any{[]int32{2}, []string{"HOME", "SYSTEM.ADMIN.COMMAND.QUEUE"}})
		s.Equal("shown", e.gateway.Display().Applications[0].Handles, []gateway.Handle{{Queue: "NEAR"}, {Queue: "SHORT", Home: true}})
		s.Equal("home's own refusals", []any{c.TryOpen("NOWHERE", mq.OpenOutput).Reason, c.Do(wire.TypeSet, far, &wire.Inquire{}, "").Reason},
			[]any{mq.UnknownObjectName, mq.FunctionNotSupported})
		c.Put(far, inUnit, "disconnected")
		s.Equal("MQDISC commits at home", []any{c.Close(near), c.Do(wire.TypeDisconnect, 0, nil, "").Reason, e.home.Depth("FAR")}, []any{mq.OK, mq.OK, 3})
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
		s.Equal("got, with so many demands", each(c.Receive(), demands.Load()), []any{"at last", int32(1)})
		c.Demand(h, 0, wire.DemandGet)
		s.Pass(time.Second)
		other.Do(wire.TypeSPI, 0, spi(wire.VerbNotify, 'N', &wire.Interruption{Reason: mq.XWaitCanceled, Connection: c.ConnectionID}), "")
		s.Equal("interrupted", told(c.Receive()), mq.XWaitCanceled)

		plain := s.Call(client.Options{Address: e.gateway.Address()}, func(l *client.Likeness) { l.Proposal.Sharing = 0 })
		plain.Send(wire.TypeGet, plain.Open("FAR", inAndOut), &wire.Get{Descriptor: mq.NewDescriptor(), Options: wire.GetOptions{Version: 3, Options: mq.GetWait | inUnit, Wait: -1}, Length: 100}, "")
		s.Pass(time.Hour)
		e.home.Put("FAR", "by MQGET")
		s.Contains(string(plain.Next().Body), "by MQGET")
		s.Equal("the unit that it began", []any{plain.Put(plain.Open("RQ", mq.OpenOutput), inUnit, ""), plain.BackOut(), e.home.Depth("FAR")},
			[]any{mq.UOWMixNotSupported, mq.OK, 1})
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
				s.Equal("outside and in a unit", []any{c.Put(h, 0, ""), c.Put(h, inUnit, ""), c.Put(routed, 0, "")}, []any{want, mq.ResourceProblem, mq.OK})
				e.actor.Follow(stage.Script{})
				s.Equal("afterwards", c.Put(h, 0, ""), mq.OK)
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
		s.Equal("a unit", []any{c.Put(h, inUnit, "its second half"), c.Commit(), e.home.Depth("FAR")}, []any{mq.OK, mq.BackedOut, 0})
		s.Equal("a temporary queue", each(c.Put(model, 0, ""), c.Get(model, 0), c.Do(wire.TypeClose, model, &wire.Close{Options: 2}, "").Reason),
			[]any{mq.QDeleted, mq.QDeleted, mq.OK})

		c.Put(h, mq.PutAsyncResponse, "counted")
		s.Equal("MQSTAT", stat(c), []any{1, 0, mq.OK})
		c.Put(h, mq.PutAsyncResponse, "unconfirmed")
		c.Put(c.Open("NEAR", mq.OpenOutput), mq.PutAsyncResponse, "here")
		s.Pass(time.Second)
		e.restartHome(s)
		s.Equal("MQSTAT after a break", []any{stat(c), stat(c)}, []any{[]any{1, 1, mq.CallInterrupted}, []any{0, 0, mq.OK}})

		c.Put(h, mq.PutLogicalOrder, "first", flags(mq.FlagInGroup))
		e.restartHome(s)
		s.Equal("a group", []any{c.Put(h, mq.PutLogicalOrder, "second", flags(mq.FlagInGroup)), c.Put(h, mq.PutLogicalOrder, "anew")}, []any{mq.IncompleteGroup, mq.OK})

		c.Put(h, inUnit, "unknown")
		e.breakAt(wire.TypeCommit.Reply())
		s.Equal("a commit", []any{c.Commit(), c.Commit()}, []any{mq.CallInterrupted, mq.OK})
		e.breakAt(wire.TypeDelivery)
		c.Demand(h, 0, wire.DemandGet)
		s.Equal("a get that took a message, and the check that follows it", each(c.Receive(), c.Get(h, 0)), []any{mq.CallInterrupted, mq.CallInterrupted})
		e.breakAt(wire.TypeDelivery)
		s.Equal("a get under syncpoint", told(c.Get(h, inUnit)), mq.ResourceProblem)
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
		s.Equal("heard", told(c.Receive()), "one")
		c.Demand(h, 0, wire.DemandListener)
		s.Pass(time.Second)
		e.home.Stop()
		s.Equal("while home is down", []any{c.IsQuiet(time.Minute), c.Put(routed, 0, "")}, []any{true, mq.OK})
		e.home.Start()
		put("two", 1)
		got := c.Receive()
		s.Equal("with its selection, and its count", each(got, got.Index, got.Handle == h), []any{"two", int32(2), true})

		c.Demand(h, 0, wire.DemandListener)
		e.home.Stop()
		c.Notify(-1, wire.NoteConnectionState, 0, true)
		s.Equal("stopped while home is down", told(c.Receive()), noted(wire.NoteConnectionState+1))
		e.home.Start()
		put("three", 1)
		s.Equal("once stopped", each(c.IsQuiet(time.Minute), c.Get(h, 0), c.Close(h)), []any{true, "three", mq.OK})
	})
}

func TestASilentHomeHoldsUpOnlyItsOwnCalls(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		c, listener := e.gateway.Call(), e.gateway.Call()
		h, routed := c.Open("FAR", mq.OpenOutput), listener.Open("RQ", mq.OpenOutput)
		listener.Demand(listener.Open("FAR", inAndOut), inUnit, wire.DemandListener)
		e.actor.Follow(stage.Script{Greeting: time.Hour, Put: func(stage.Put) mq.Reason { time.Sleep(11 * time.Second); return mq.QFull }})
		s.Equal("a put", c.Put(h, 0, ""), mq.CallInterrupted)
		e.restartHome(s)
		s.Pass(2 * time.Second)
		began := time.Now()
		s.Equal("a routed put beside a listener that is dialling", []any{listener.Put(routed, 0, ""), time.Since(began)}, []any{mq.OK, time.Duration(0)})
	})
}

func TestAReconnectingClientGetsItsHandlesBackWhileHomeIsDown(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		e.home.Stop()
		c := e.gateway.Call()
		s.Equal("a new client", c.TryOpen("FAR", mq.OpenOutput).Reason, mq.ResourceProblem)
		c.Do(wire.TypeDisconnect, 0, nil, "")
		again := wire.NewConnect("", "again", &c.Agreed)
		again.Rest[len(again.Rest)-1] = 1
		c.Do(wire.TypeConnect, 0, again, "")
		h := c.Open("FAR", mq.OpenOutput)
		c.Notify(-1, wire.NoteReconnected, 0, false)
		s.Equal("once it has them", []any{c.TryOpen("OTHER", mq.OpenOutput).Reason, c.Put(h, 0, "")}, []any{mq.ResourceProblem, mq.ResourceProblem})
		e.home.Start()
		s.Equal("when home returns", []any{c.Put(h, 0, ""), e.home.Depth("FAR")}, []any{mq.OK, 1})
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
				s.Equal("early on", told(c.Get(h, inUnit)), mq.ResourceProblem)
			} else {
				c.Demand(h, inUnit, wire.DemandGet)
				s.Equal("once part of it has gone to the client, its connection ends", c.Ends(time.Second), true)
			}
			s.Pass(time.Second)
		}
		s.Equal("at home", e.home.Depth("FAR"), 1)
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
		s.Equal("committed", []any{c.Commit(), e.home.Bodies("FAR"), e.gateway.Bodies("NEAR")}, []any{mq.OK, []string{"b"}, []string{"a"}})
		c.Put(near, inUnit, c.Get(far, inUnit).Body)
		c.Put(far, inUnit, "")
		s.Equal("gets and puts on both sides", told(c.Get(near, inUnit)), mq.UOWMixNotSupported)
		e.actor.Follow(stage.Script{Commit: func([]stage.Put) mq.Reason { return mq.BackedOut }})
		s.Equal("when the second commit fails", []any{c.Commit(), e.home.Bodies("FAR"), e.gateway.Bodies("NEAR")}, []any{mq.OutcomeMixed, []string{"b"}, []string{"a", "b"}})
	})
}

func TestAQueueIsHandedOverWithNoCallRefused(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		home := s.Start("HOME", "local_queues: {RQ: }")
		n := s.Start("GW", routes("yield_to_home: true", homeAt(home.Address(), "")))
		c := n.Call()
		_ = put1(c, queue("RQ"), 0, "a")
		c.Put(c.Open("RQ", mq.OpenOutput), 0, "b")
		s.Equal("at home", home.Bodies("RQ"), []string{"a", "b"})
		home.Reload(withOther)
		s.Equal("before the gateway has looked again", []any{put1(c, queue("RQ"), 0, "c"), routed(n)}, []any{mq.OK, [][]string{{"c"}, nil, nil}})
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
		s.Equal("that unit may finish", each(c.Put(near, inUnit, "a"), c.Commit(), c.Get(near, 0)), []any{mq.OK, mq.OK, "a"})
		c.Get(far, inUnit)
		e.gateway.Command(quiesce)
		s.Equal("one that began later may store nothing", c.Put(near, inUnit, "b"), mq.QMgrQuiescing)
	})
}
