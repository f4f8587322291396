package auth

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
)

func TestWhatAUserMayOpen(t *testing.T) {
	file := &conf.File{Users: map[string]*conf.User{
		"free":   {},
		"writer": {Queues: conf.Patterns{"APP.*"}, Get: conf.Patterns{"APP.REPLY"}, SetContext: conf.Patterns{}},
	}}
	for _, c := range []struct {
		user, queue string
		options     int32
		want        mq.Reason
	}{
		{"free", "ANY", mq.OpenOutput | mq.OpenSetAll, mq.OK},
		{"removed", "ANY", mq.OpenInquire, mq.NotAuthorized},
		{"writer", "APP.IN", mq.OpenOutput, mq.OK},
		{"writer", "OTHER", mq.OpenOutput, mq.NotAuthorized},
		{"writer", "APP.IN", mq.OpenBrowse, mq.NotAuthorized},
		{"writer", "APP.REPLY", mq.OpenInputShared, mq.OK},
		{"writer", "APP.IN", mq.OpenOutput | mq.OpenSetIdentity, mq.NotAuthorized},
		{"writer", mq.PolicyQueue, mq.OpenBrowse, mq.OK},
		{"writer", mq.PolicyQueue, mq.OpenOutput, mq.NotAuthorized},
	} {
		if got := mq.ReasonOf(RightsOf(file, c.user).Open(c.queue, c.options)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAPasswordThatHomeAcceptedOutlastsHomeForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logins, down := NewPasswords(), errors.New("home is down")
		for i, c := range []struct {
			after    time.Duration
			password string
			home     error
			want     mq.Reason
		}{
			{0, "right", down, mq.QMgrNotAvailable},
			{0, "right", nil, mq.OK},
			{0, "", nil, mq.NotAuthorized},
			{0, "wrong", mq.NotAuthorized, mq.NotAuthorized},
			{0, "wrong", down, mq.NotAuthorized},
			{0, "right", down, mq.OK},
			{time.Hour, "right", down, mq.QMgrNotAvailable},
			{0, "right", nil, mq.OK},
			{0, "right", mq.NotAuthorized, mq.NotAuthorized},
			{0, "right", down, mq.QMgrNotAvailable},
		} {
			time.Sleep(c.after)
			err := logins.accepted.verify("alice", c.password, time.Hour, func() error { return c.home })
			if mq.ReasonOf(err) != c.want {
				t.Errorf("step %d: got %v, want %v", i, err, c.want)
			}
		}
	})
}

func TestOnlyAUsersRepeatedFailuresAreSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logins := NewPasswords()
		for i, c := range []struct {
			user    string
			outcome error
			want    time.Duration
		}{
			{"alice", mq.NotAuthorized, 0},
			{"alice", mq.NotAuthorized, failurePause},
			{"bob", mq.NotAuthorized, 0},
			{"alice", nil, 0},
		} {
			began := time.Now()
			_ = logins.throttled(t.Context(), &Claim{Login: Login{User: c.user}}, func() error { return c.outcome })
			if took := time.Since(began); took != c.want {
				t.Errorf("step %d took %s, want %s", i, took, c.want)
			}
		}
	})
}
