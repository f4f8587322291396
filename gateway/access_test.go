package gateway_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/stage"
)

func TestSeparateRightsAndTheirWithdrawal(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		home := s.Start("HOME", homeQueues)
		file := func(keys string) string {
			return routes("", "local_queues: {NEAR: }\n"+homeAt(home.Address(), "")+users(keys))
		}
		n := s.Start("GW", file("put: [RQ, NEAR], get: [NEAR, FAR], set_context: []"))
		c := s.Call(as(n, "bob", secret))
		var got []int
		for _, open := range []struct {
			name    string
			options int32
		}{{"FAR", mq.OpenOutput}, {"OTHER", mq.OpenBrowse}, {"OTHER", mq.OpenInputShared}, {"RQ", mq.OpenOutput | mq.OpenSetAll}, {"RQ", mq.OpenOutput | mq.OpenSetIdentity}} {
			got = append(got, int(c.TryOpen(open.name, open.options).Reason))
		}
		s.Equal("refused", append(got, int(put1(c, queue("RQ"), mq.PutSetAll, ""))), slices.Repeat([]int{2035}, 6))

		rq, near := c.Open("RQ", mq.OpenOutput), c.Open("NEAR", mq.OpenInputShared)
		c.Demand(near, 0, wire.DemandListener)
		s.Pass(time.Second)
		n.Reload(file("put: [NEAR], get: [FAR]"))
		s.Equal("its listener, and its open handle", each(c.Receive(), c.Put(rq, 0, ""), c.Close(rq)), []any{mq.NotAuthorized, mq.NotAuthorized, mq.OK})
		c.Open("FAR", mq.OpenInputShared)
		n.Reload(file("get: []"))
		s.Equal("with a handle at home, the connection ends", c.Ends(time.Second), true)

		c = s.Call(as(n, "bob", secret))
		n.Reload(strings.Replace(file(""), "bob", "carol", 1))
		s.Equal("so does that of a user who is removed", c.Ends(time.Second), true)
	})
}

func TestTurningOnVerifyEndsUnprovedConnections(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		home := s.Start("HOME", homeQueues)
		n := s.Start("GW", routes("", homeAt(home.Address(), "")))
		c := s.Call(as(n, "bob", "anything"))
		s.Equal("before", c.Ends(time.Second), false)
		n.Reload(routes("", homeAt(home.Address(), "login: verify")))
		s.Equal("after", c.Ends(time.Second), true)
	})
}

func TestHomeVerifiesLogins(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e, asked := newEstate(s, "login: verify, remember_logins: 1h", ""), new(atomic.Int32)
		accepts := func(right string) {
			e.actor.Follow(stage.Script{Connect: func(password string) mq.Reason {
				if password != "" && password != right {
					asked.Add(1)
					return mq.NotAuthorized
				}
				return mq.OK
			}})
		}
		try := func(user, password string) int {
			_, err := s.Dial(as(e.gateway, user, password))
			return int(mq.ReasonOf(err))
		}
		accepts(secret)
		s.Equal("right, wrong and empty", []int{try("ann", secret), try("bo", secret), try("ann", "wrong"), try("ann", "")}, []int{0, 0, 2035, 2035})
		s.Pass(time.Minute)
		s.Equal("times that home was asked about the wrong one", asked.Load(), int32(1))
		accepts("changed")
		s.Equal("a password that home no longer takes", try("bo", secret), 2035)
		e.home.Stop()
		s.Equal("while it is down: known, wrong, refused since, and new", []int{try("ann", secret), try("ann", "wrong"), try("bo", secret), try("cy", secret)}, []int{0, 2035, 2059, 2059})
		s.Pass(time.Hour)
		s.Equal("later", try("ann", secret), 2059)
	})
}

func TestFailedLoginsAreSlowedAndOthersAreNot(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", users(""))
		took := func(user, password string) time.Duration {
			began := time.Now()
			_, _ = s.Dial(as(n, user, password))
			return time.Since(began)
		}
		s.Equal("times", []time.Duration{took("bob", "wrong"), took("bob", "again"), took("alice", secret), took("bob", secret)}, []time.Duration{0, 1000000000, 0, 0})
	})
}
