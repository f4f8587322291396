package channel_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/stage"
)

func TestDroppedAsynchronousPutsAreSentAgain(t *testing.T) {
	for name, keys := range map[string]string{"with markers": exactlyOnce, "without": atLeastOnce} {
		t.Run(name, func(t *testing.T) {
			play(t, keys, refusing("m1", stage.Drop), func(p pair) {
				p.gateway.Put("RQ", stage.Numbered("m", 100)...)
				p.delivers(stage.Numbered("m", 100)...)
				p.Equal("warnings after one batch", p.gateway.Xmitq("X1").Warnings, []string{})
			})
		})
	}
}

func TestATargetWhoseCountsNeverAgreeGetsSynchronousPuts(t *testing.T) {
	for name, spoil := range map[string]func(call *wire.Call, stat *wire.Stat){
		"no counts":   func(_ *wire.Call, stat *wire.Stat) { stat.Succeeded = 0 },
		"too many":    func(_ *wire.Call, stat *wire.Stat) { stat.Succeeded++ },
		"unknown":     func(_ *wire.Call, stat *wire.Stat) { stat.Failed = -1 },
		"odd warning": func(_ *wire.Call, stat *wire.Stat) { stat.Completion, stat.Reason = mq.Warning, mq.BackedOut },
		"no MQSTAT":   func(call *wire.Call, _ *wire.Stat) { call.Completion, call.Reason = mq.Failed, mq.FunctionNotSupported },
	} {
		t.Run(name, func(t *testing.T) {
			var calls tally
			script := stage.Answering(wire.TypeStat.Reply(), func(r []field.Record) { spoil(r[0].(*wire.Call), r[1].(*wire.Stat)) })
			script.Request = calls.see
			play(t, exactlyOnce+"batch_size: 10", script, func(p pair) {
				p.gateway.Put("RQ", stage.Numbered("m", 200)...)
				p.delivers(stage.Numbered("m", 200)...)
				p.Equal("asynchronous batches", calls.of(wire.TypeStat), 3)
				p.Contains(p.gateway.Xmitq("X1").Warnings, "MQSTAT")
			})
		})
	}
}

// The first commit takes effect and is answered with 2203. Each script then spoils the answers
// about markers.
func TestOnlyAPlainAnswerSettlesADoubt(t *testing.T) {
	emptied := func(reason mq.Reason) stage.Script {
		return stage.Answering(wire.TypeDelivery, func(r []field.Record) {
			d := r[0].(*wire.Delivery)
			d.Reason, d.Sent, d.Length = reason, 0, 0
		})
	}
	for name, script := range map[string]stage.Script{"an echo of the request": emptied(mq.OK), "a delivery of a reason": emptied(mq.GetInhibited)} {
		t.Run(name, func(t *testing.T) {
			play(t, exactlyOnce, stage.Script{}, func(p pair) {
				p.actor.Follow(stage.Script{Commit: func([]stage.Put) mq.Reason { p.actor.Follow(script); return mq.ConnectionStopping }})
				p.gateway.Put("RQ", "a")
				p.Pass(5 * time.Second)
				p.Equal("in doubt", p.gateway.Xmitq("X1").InDoubt, 1)
				p.actor.Follow(stage.Script{})
				p.delivers("a")
			})
		})
	}
}

func TestANotificationThatMayMeanFailureIsNot2033(t *testing.T) {
	for _, c := range []struct {
		code, value int32
		want        mq.Reason
	}{
		{wire.NoteChecked, 2016, mq.GetInhibited}, {wire.NoteChecked, 2033, mq.NoMsgAvailable}, {wire.NoteFailure, 0, mq.UnexpectedError},
		{wire.NoteQuiescing, 0, mq.ConnectionQuiescing}, {13, 0, mq.UnexpectedError}, {wire.NoteGetAllowed, 0, mq.NoMsgAvailable},
	} {
		t.Run(fmt.Sprint(c.code, "/", c.value), func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				// Our server refuses the get with one notification, and ends its answer with another.
				target := s.Start("T1", "local_queues: {SYNC: {get: disabled}}")
				s.Act("ibm", target, stage.Answering(wire.TypeNotification, func(r []field.Record) {
					switch note := r[0].(*wire.Notification); {
					case note.Code == wire.NoteFailure && c.code == wire.NoteChecked:
						note.Code = wire.NoteEmpty
					case note.Code == wire.NoteFailure || c.code == wire.NoteChecked:
						note.Code, note.Value = c.code, c.value
					}
				}))
				conn, err := s.Dial(client.Options{Address: "ibm"})
				s.Must(err)
				queue, err := conn.Open("SYNC", "", mq.OpenInputShared)
				s.Must(err)
				_, err = queue.Get(client.Wanted{Buffer: 1})
				s.Refused(err, c.want)
			})
		})
	}
}

// Each answer is to a call that did not take effect, and says neither that nor the opposite.
func TestAWarningIsNotTakenForSuccess(t *testing.T) {
	for name, c := range map[string]struct {
		kind   wire.Type
		reason mq.Reason
	}{"put": {wire.TypePut, mq.BackedOut}, "put with no reason": {wire.TypePut, mq.OK}, "commit with no reason": {wire.TypeCommit, mq.OK}} {
		t.Run(name, func(t *testing.T) {
			play(t, exactlyOnce+"batch_size: 1", stage.Script{}, func(p pair) {
				script, first := stage.Answering(c.kind.Reply(), func(r []field.Record) {
					if call := r[0].(*wire.Call); call.Reason != mq.OK {
						call.Completion, call.Reason = mq.Warning, c.reason
					}
				}), once(mq.ResourceProblem)
				if c.kind == wire.TypeCommit {
					script.Commit = func([]stage.Put) mq.Reason { return first() }
				} else {
					// An actor's own refusals do not pass through Answer, so the target makes this one.
					p.target.Reload("local_queues: {EVENTS: {put: disabled}, OTHER: , SYNC: }")
				}
				p.actor.Follow(script)
				p.gateway.Put("RQ", "a")
				p.Pass(time.Second)
				p.target.Reload(targetQueues)
				p.delivers("a")
			})
		})
	}
}

func TestABlankQueueManagerIdIsNotOneThatMatchesAll(t *testing.T) {
	blank := stage.Answering(wire.TypeInquire.Reply(), func(r []field.Record) {
		if text := r[1].(*wire.Inquire).Text; len(text) > mq.NameLength {
			mq.Pad(text[mq.NameLength:], "")
		}
	})
	stage.Play(t, func(s *stage.Stage) {
		s.Act("ibm", s.Start("T1", targetQueues), blank)
		conn, err := s.Dial(client.Options{Address: "ibm"})
		s.Must(err)
		s.Equal("the id", conn.QMgrID, "T1")
	})
}
