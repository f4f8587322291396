package gateway_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/stage"
)

func withSelector(c *stage.Caller) *wire.Raw {
	const selectorLength = 368
	open := wire.NewOpen(queue("OTHER"), mq.OpenInputShared)
	open.Object.Version = 4
	s := wire.Segment{Header: c.Header, Body: field.Append(nil, c.Header.Format(), open)}
	s.SetIntAt(selectorLength, 1)
	return (*wire.Raw)(&s.Body)
}

func TestEachRefusal(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", routes("", "local_queues: {OTHER: , SMALL: {max_depth: 1, max_message_size: 4}, SHUT: {put: disabled, get: disabled}}\nlimits: {uncommitted: 1, handles: 6}"))
		c := n.Call()
		h, small, shut, inquiry := c.Open("OTHER", inAndOut), c.Open("SMALL", inAndOut), c.Open("SHUT", inAndOut), c.Open("OTHER", mq.OpenInquire)
		open := func(change func(*wire.Open)) mq.Reason {
			request := wire.NewOpen(queue("OTHER"), mq.OpenOutput)
			change(request)
			return c.Do(wire.TypeOpen, 0, request, "").Reason
		}
		get := func(handle, options int32) mq.Reason { return mq.Reason(c.Get(handle, options).Note.Value) }
		for _, each := range []struct {
			what      string
			got, want mq.Reason
		}{
			{"an unknown queue", c.TryOpen("NOWHERE", mq.OpenOutput).Reason, 2085},
			{"an unknown queue manager", c.TryOpen("RQ@NOWHERE", mq.OpenOutput).Reason, 2087},
			{"a transmission queue", c.TryOpen("X1", mq.OpenOutput).Reason, 2092},
			{"a get from a routed queue", c.TryOpen("RQ", mq.OpenInputShared).Reason, 2045},
			{"options that conflict", c.TryOpen("OTHER", mq.OpenInputShared|mq.OpenInputExclusive).Reason, 2046},
			{"alternate user authority", c.TryOpen("OTHER", mq.OpenOutput|mq.OpenAlternateUser).Reason, 2035},
			{"a topic", open(func(o *wire.Open) { o.Object.Type = mq.ObjectTopic }), 2298},
			{"a namelist", open(func(o *wire.Open) { o.Object.Type = 2 }), 2043},
			{"a distribution list", open(func(o *wire.Open) { o.Object.Version, o.Object.Records = 2, 2 }), 2298},
			{"MQSET", c.Do(wire.TypeSet, h, &wire.Inquire{}, "").Reason, 2298},
			{"MQSUB", c.Do(wire.TypeSubscribe, 0, &wire.Raw{0, 0, 0, 0, 0, 0, 0, 0}, "").Reason, 2298},
			{"delivery delay", c.Do(wire.TypeSPI, h, &wire.SPI{Verb: wire.VerbPut, Rest: field.Append(make([]byte, 12), c.Header.Format(), client.NewPut(mq.NewDescriptor(), 0, 0))}, "").Reason, 2298},
			{"a selector that cannot be read", c.Do(wire.TypeOpen, 0, withSelector(c), "").Reason, 2459},
			{"a handle that is not open", c.Put(12345, 0, ""), 2019},
			{"a put with no MQOO_OUTPUT", c.Put(inquiry, 0, ""), 2039},
			{"a get with no MQOO_INPUT", get(inquiry, 0), 2037},
			{"a browse with no MQOO_BROWSE", get(inquiry, mq.GetBrowseFirst), 2036},
			{"a browse under syncpoint", get(h, mq.GetBrowseFirst|inUnit), 2046},
			{"a put both in and out of syncpoint", c.Put(h, mq.PutSyncpoint|mq.PutNoSyncpoint, ""), 2046},
			{"MQPUT1 in logical order", put1(c, queue("OTHER"), mq.PutLogicalOrder, ""), 2046},
			{"context that may not be set", c.Put(h, mq.PutSetAll, ""), 2095},
			{"context that was never got", c.Put(h, mq.PutPassAll, ""), 2097},
			{"an expiry of 0", c.Put(h, 0, "", func(d *mq.Descriptor) { d.Expiry = 0 }), 2013},
			{"put disabled", c.Put(shut, 0, ""), 2051},
			{"get disabled", get(shut, 0), 2016},
			{"too long", c.Put(small, 0, "12345"), 2030},
			{"full", cmp.Or(c.Put(small, 0, ""), c.Put(small, 0, "")), 2053},
			{"joining segments", cmp.Or(c.Put(h, 0, "a", flags(mq.FlagSegment)), get(h, mq.GetCompleteMsg)), 2298},
			{"waiting for a whole group", get(h, mq.GetAllMsgsAvailable), 2298},
			{"limits.uncommitted", cmp.Or(c.Put(h, inUnit, ""), c.Put(h, inUnit, "")), 2024},
			{"limits.handles", cmp.Or(c.TryOpen("RQ", mq.OpenOutput).Reason, c.TryOpen("RQ", mq.OpenOutput).Reason, c.TryOpen("RQ", mq.OpenOutput).Reason), 2017},
		} {
			if each.got != each.want {
				t.Errorf("%s: got %v, want %v", each.what, each.got, each.want)
			}
		}
		s.Equal("counted", n.Display().Refusals[2046], int64(4))
	})
}

const secret = "Paßwört1"

// users has alice, with no limits, and bob.
func users(bobsKeys string) string {
	hash, _ := bcrypt.GenerateFromPassword([]byte(secret), bcrypt.MinCost)
	return fmt.Sprintf("users: {alice: {password_hash: %q}, bob: {password_hash: %[1]q, %s}}\n", hash, bobsKeys)
}

func as(n *stage.Node, user, password string) client.Options {
	return client.Options{Address: n.Address(), User: user, Password: password, PasswordWithoutTLS: true}
}

func TestWhoGetsIn(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", routes("", withOther+users("queues: [RQ], channels: [APP.SVRCONN]")+"inbound: {channels: ['APP.*']}\nlimits: {connections: 3}"))
		try := func(o client.Options, channel, qmgr string) int {
			o.Channel, o.QMgr = channel, qmgr
			_, err := s.Dial(o)
			s.Pass(time.Millisecond)
			return int(mq.ReasonOf(err))
		}
		s.Equal("refusals", []int{
			try(as(n, "", ""), "", ""), try(as(n, "carol", secret), "", ""), try(as(n, "bob", "wrong"), "", ""), try(as(n, "bob", secret), "APP.OTHER", ""),
			try(as(n, "alice", secret), "OTHER", ""), try(as(n, "alice", secret), "", "ANOTHER"),
		}, []int{2035, 2035, 2035, 2035, 2540, 2058})
		bob := s.Call(as(n, "bob", secret))
		s.Equal("bob's opens", []mq.Reason{bob.TryOpen("RQ", mq.OpenOutput).Reason, bob.TryOpen("OTHER", mq.OpenOutput).Reason}, []mq.Reason{0, 2035})
		s.Equal("up to limits.connections", []int{try(as(n, "alice", secret), "", "*ANY"), try(as(n, "alice", secret), "", "GW"), try(as(n, "alice", secret), "", "")}, []int{0, 0, 2537})
	})
}

func TestPeersThatBreakTheProtocolAreDropped(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", withOther+"limits: {conversations: 2}")
		silent, err := s.Network.Dial(s.Context(), n.Address())
		s.Must(err)
		_, err = silent.Read(make([]byte, 1))
		s.Equal("with no MQCONN", errors.Is(err, io.EOF), true)

		stalled := n.Call()
		s.Must(stalled.Link.Control(stalled.Header.With(wire.TypePut, wire.FlagFirst), &wire.Call{}))
		s.Equal("in the middle of a call", stalled.Ends(31*time.Second), true)

		crowded := n.Call()
		for _, id := range []int32{3, 5} {
			s.Must(crowded.Link.Control(crowded.Header.With(wire.TypeSocketAction, wire.FlagWhole), &wire.SocketAction{Conversation: id, Action: wire.ActionStart}))
		}
		s.Equal("past limits.conversations", []any{crowded.Next().Conversation, crowded.Ends(time.Second)}, []any{int32(3), true})

		const securityExit = 0x06
		exit := n.Call()
		s.Must(exit.Link.Control(exit.Header.With(securityExit, wire.FlagWhole), nil))
		s.Equal("with a channel exit", exit.Ends(time.Second), true)
		s.Equal("one that answers heartbeats stays", n.Call().IsQuiet(time.Hour), true)
	})
}
