package gateway_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/internal/stage"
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
		s.Same("refused", append(got, int(put1(c, queue("RQ"), mq.PutSetAll, ""))), slices.Repeat([]int{2035}, 6))

		rq, near := c.Open("RQ", mq.OpenOutput), c.Open("NEAR", mq.OpenInputShared)
		c.Demand(near, 0, wire.DemandListener)
		s.Pass(time.Second)
		n.Reload(file("put: [NEAR], get: [FAR]"))
		s.Same("its listener, and its open handle", []any{c.Receive(), c.Put(rq, 0, ""), c.Close(rq)}, []any{2035, mq.NotAuthorized, mq.OK})
		c.Open("FAR", mq.OpenInputShared)
		n.Reload(file("get: []"))
		s.Same("with a handle at home, the connection ends", c.Ends(time.Second), true)

		c = s.Call(as(n, "bob", secret))
		n.Reload(strings.Replace(file(""), "bob", "carol", 1))
		s.Same("so does that of a user who is removed", c.Ends(time.Second), true)
	})
}

func TestTurningOnVerifyEndsUnprovedConnections(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		home := s.Start("HOME", homeQueues)
		n := s.Start("GW", routes("", homeAt(home.Address(), "")))
		c := s.Call(as(n, "bob", "anything"))
		s.Same("before", c.Ends(time.Second), false)
		n.Reload(routes("", homeAt(home.Address(), "login: verify")))
		s.Same("after", c.Ends(time.Second), true)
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
		s.Same("right, wrong and empty", []int{try("ann", secret), try("bo", secret), try("ann", "wrong"), try("ann", "")}, "[0 0 2035 2035]")
		s.Pass(time.Minute)
		s.Same("times that home was asked about the wrong one", asked.Load(), 1)
		accepts("changed")
		s.Same("a password that home no longer takes", try("bo", secret), 2035)
		e.home.Stop()
		s.Same("while it is down: known, wrong, refused since, and new", []int{try("ann", secret), try("ann", "wrong"), try("bo", secret), try("cy", secret)}, "[0 2035 2059 2059]")
		s.Pass(time.Hour)
		s.Same("later", try("ann", secret), 2059)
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
		s.Same("times", []time.Duration{took("bob", "wrong"), took("bob", "again"), took("alice", secret), took("bob", secret)}, "[0s 1s 0s 0s]")
	})
}
