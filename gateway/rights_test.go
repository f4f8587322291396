package gateway_test

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/stage"
)

func subscription(options int32) *wire.Raw {
	body := wire.Raw(binary.LittleEndian.AppendUint32([]byte("\xff\xff\xff\xff\x00\x00\x00\x00SD  \x01\x00\x00\x00"), uint32(options)))
	return &body
}

func withMimic(s *stage.Stage, rest string) (*stage.Node, *stage.Mimic) {
	mimic := stage.NewMimic(s, s.Network.Listen("HOME:1414"))
	return s.Start("GW", withOther+homeAt("HOME:1414", "")+rest), mimic
}

func TestAUserWithAQueuesListReachesNothingElseAtHome(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n, mimic := withMimic(s, users("queues: [MINE, OTHER, A.MODEL, 'SYSTEM.*']"))
		for user, want := range map[string]mq.Reason{"alice": mq.OK, "bob": mq.NotAuthorized} {
			c := s.Call(as(n, user, secret))
			mine, here := c.Open("MINE", mq.OpenOutput), c.Open("OTHER", mq.OpenOutput)
			open := func(name string, options int32, change func(*wire.Open)) mq.Reason {
				request := wire.NewOpen(queue(name), mq.OpenOutput|options)
				change(request)
				return c.Do(wire.TypeOpen, 0, request, "").Reason
			}
			reportTo := func(report int32, queue, qmgr string) func(*mq.Descriptor) {
				return func(d *mq.Descriptor) {
					d.Report, d.ReplyToQ, d.ReplyToQMgr = report, mq.NameOf(queue), mq.NameOf(qmgr)
				}
			}
			private := wire.NewSPI(wire.VerbOpen, 2, 0, 'O', field.Append(nil, c.Header.Format(), &wire.SPIOpen{Version: 3, Options: mq.OpenOutput, Object: queue("SECRET")}))
			const confirmOnArrival = 0x100
			mimic.Heard()
			for what, got := range map[string]mq.Reason{
				"an open":                 c.TryOpen("SECRET", mq.OpenOutput).Reason,
				"a private open":          c.Do(wire.TypeSPI, -1, private, "").Reason,
				"MQPUT1":                  put1(c, queue("SECRET"), 0, ""),
				"a transmission queue":    c.TryOpen("MINE@SECRET", mq.OpenOutput).Reason,
				"the command queue":       c.TryOpen("SYSTEM.ADMIN.COMMAND.QUEUE", mq.OpenOutput).Reason,
				"a command, by an alias":  c.Put(mine, 0, "", func(d *mq.Descriptor) { mq.Pad(d.Format[:], mq.FormatCommand) }),
				"a topic":                 open("MINE", 0, func(o *wire.Open) { o.Object.Type = mq.ObjectTopic }),
				"a namelist":              open("MINE", 0, func(o *wire.Open) { o.Object.Type = 2 }),
				"an alternate user":       open("MINE", mq.OpenAlternateUser, func(*wire.Open) {}),
				"a dynamic queue's name":  open("A.MODEL", 0, func(o *wire.Open) { o.Object.DynamicName = mq.NameOf("SECRET") }),
				"a subscription":          c.Do(wire.TypeSubscribe, 0, subscription(mq.SubCreate), "").Reason,
				"an unknown private call": c.Do(wire.TypeSPI, mine, &wire.SPI{Verb: 4}, "").Reason,
				"home's report":           c.Put(mine, 0, "", reportTo(confirmOnArrival, "SECRET", "")),
				"a report's way":          c.Put(mine, 0, "", reportTo(confirmOnArrival, "MINE", "SECRET")),
				"the gateway's report":    c.Put(here, 0, "", reportTo(mq.ReportExpiration, "SECRET", "")),
			} {
				s.Equal(user+": "+what, got, want)
			}
			s.Equal("a handle that is not its own", []any{c.Put(mine+100, 0, ""), c.Do(wire.TypeSPI, mine+100, &wire.SPI{Verb: 4}, "").Reason}, []any{mq.HobjError, mq.HobjError})
			s.Equal("whether home heard anything", slices.ContainsFunc(mimic.Heard(), func(s wire.Segment) bool { return s.Type != wire.TypeInquire }), user == "alice")
			s.Equal("what is allowed", []any{c.Put(mine, 0, "", reportTo(confirmOnArrival, "MINE", "HOME")), c.TryOpen("MINE@HOME", mq.OpenOutput).Reason}, []any{mq.OK, mq.OK})
		}
	})
}

func TestOnlyADurableSubscriptionIsResumed(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n, mimic := withMimic(s, "")
		c := n.Call()
		s.Equal("the byte order is home's", c.Header.BigEndian, false)
		passing, durable := c.Do(wire.TypeSubscribe, 0, subscription(mq.SubCreate), "").Handle, c.Do(wire.TypeSubscribe, 0, subscription(mq.SubCreate|mq.SubDurable), "").Handle
		own := c.Do(wire.TypeSubscribe, c.Open("OTHER", inAndOut), subscription(mq.SubCreate), "").Reason
		s.Equal("to one of the gateway's queues", own, mq.FunctionNotSupported)
		c.Demand(passing, 0, wire.DemandListener)
		s.Equal("heard", told(c.Receive()), stage.MimicBody)
		c.Demand(passing, 0, wire.DemandListener)
		s.Pass(time.Second)
		mimic.Cut()
		s.Equal("the listener is told", told(c.Receive()), mq.QDeleted)
		mimic.Heard()
		got := c.Get(durable, 0)
		s.Equal("the durable one", each(got, got.Handle == durable), []any{stage.MimicBody, true})
		heard := mimic.Heard()
		again := heard[slices.IndexFunc(heard, func(s wire.Segment) bool { return s.Subscribes() })]
		_, options := again.Subscription()
		s.Equal("its options", again.IntAt(options), int32(mq.SubResume|mq.SubDurable))
		s.Equal("a new handle with an old one's number at home", c.Open("ANY", mq.OpenOutput) > 1000, true)
	})
}

func TestOnlyKnownCapabilitiesAreAgreed(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		c := s.Call(client.Options{Address: s.Start("GW", withOther).Address()}, func(l *client.Likeness) { l.Proposal.Capabilities = [3]byte{0xFF, 0xFF, 0xFF} })
		s.Equal("agreed", c.Agreed.Capabilities, [3]byte{0x26, 0x51, 0x20})
	})
}

func TestAPasswordIsReadInTheConnectionsCharacterSet(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", withOther+users(""))
		for ccsid, password := range map[uint16]string{819: "Pa\xdfw\xf6rt1", 500: "Pa\xdfw\xf6rt1", 850: "Pa\xe1w\x94rt1", 1208: secret} {
			c := s.Call(as(n, "alice", password), func(l *client.Likeness) { l.Header.CCSID, l.Proposal.CCSID = ccsid, ccsid })
			s.Equal("an open", c.TryOpen("OTHER", mq.OpenOutput).Reason, mq.OK)
		}
	})
}
