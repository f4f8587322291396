package ping_test

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ping"
	"github.com/zmqdr/zmqdr/internal/protocol/capture"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/stage"
)

// fullPing returns each step's verdict, and the recording as it would be read from its file.
func fullPing(s *stage.Stage, keys string, seed mq.ID) (verdicts []string, recorded *capture.Capture, err error) {
	trial := ping.Ping{File: s.Parse("xmitqs: {X1: {channel: {svrconn: APP.SVRCONN, conname: ibm, sync_queue: SYNC, " + keys + "}}}"), Name: "X1", Seed: seed, Network: s.Network.Dial, Report: func(step string, err error) {
		if !strings.HasPrefix(step, "connect to") || err == nil { // a replay has only the address that answered
			verdicts = append(verdicts, ping.Verdict(err))
		}
	}}
	recorded, err = trial.Record(s.Context())
	recorded, unreadable := capture.Parse(recorded.String())
	s.Must(unreadable)
	return verdicts, recorded, err
}

// replaysAlike runs the ping again, against nothing but its recording.
func replaysAlike(s *stage.Stage, recorded *capture.Capture) {
	var seed mq.ID
	var want []string
	for _, comment := range recorded.Comments {
		if words := strings.Fields(comment); words[0] == "seed" {
			s.Must(seed.UnmarshalText([]byte(words[1])))
		} else if words[0] == "verdict" && !strings.HasPrefix(comment, "verdict FAILED connect to") {
			want = append(want, words[1])
		}
	}
	s.Replay("ibm:1414", recorded.Connections, nil)
	got, _, _ := fullPing(s, "", seed)
	s.Equal("the verdicts of the replay", got, want)
}

func TestFullPing(t *testing.T) {
	noCounts := stage.Answering(wire.TypeStat.Reply(), func(r []field.Record) { *r[1].(*wire.Stat) = wire.Stat{Version: 1} })
	noGets := stage.Answering(wire.TypeNotification, func(r []field.Record) { r[0].(*wire.Notification).Value = int32(mq.MsgIDError) })
	for name, c := range map[string]struct {
		script stage.Script
		want   string
		reason mq.Reason
	}{
		"a sound target":      {want: "ok ok ok ok ok ok ok ok ok ok ok ok ok ok ok"},
		"with MQGET":          {script: stage.Script{PlainGet: true}, want: "ok ok ok ok ok ok ok ok ok ok ok ok ok ok ok"},
		"MQSTAT says nothing": {script: noCounts, want: "ok ok ok ok note note ok ok ok ok ok ok ok ok ok"},
		"no index by MsgId":   {script: noGets, want: "ok ok ok FAILED skip skip skip skip skip skip skip skip skip skip ok", reason: mq.MsgIDError},
	} {
		t.Run(name, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				var opened sync.Map
				c.script.Open = func(queue string) mq.Reason { opened.Store(queue, true); return mq.OK }
				target, password := s.Start("T1", "local_queues: {SYNC: }"), filepath.Join(s.TempDir(), "password")
				s.Act("ibm:1414", target, c.script)
				s.Must(os.WriteFile(password, []byte("correct-horse"), 0o600))
				keys := fmt.Sprintf("user: alice, password_file: %q, password_without_tls: true", password)
				if c.script.PlainGet {
					keys = "" // a plain password means a level without it
				}
				verdicts, recorded, err := fullPing(s, keys, mq.RandomID())
				s.Equal("verdicts", strings.Join(verdicts, " "), c.want)
				s.Refused(err, c.reason)
				s.Equal("left on the sync queue", target.Depth("SYNC"), 0)
				opened.Range(func(queue, _ any) bool { s.Equal("opened", queue, "SYNC"); return true })
				s.Equal("the password is recorded", strings.Contains(recorded.String(), hex.EncodeToString([]byte("correct-horse"))), false)
				replaysAlike(s, recorded)
			})
		})
	}
}

func TestFullPingCatchesATargetThatIgnoresSyncpoint(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		s.Act("ibm:1414", s.Start("T1", "local_queues: {SYNC: }"), stage.Script{Request: func(request wire.Segment) {
			if request.Type == wire.TypePut && request.Flags&wire.FlagFirst != 0 {
				body := request.Body
				stage.Rewrite(&request, func(r []field.Record) { r[1].(*wire.Put).Options.Options &^= mq.PutSyncpoint })
				copy(body, request.Body)
			}
		}})
		verdicts, _, err := fullPing(s, "", mq.RandomID())
		s.Contains(err, "should not be there")
		s.Equal("the verdict on backouts", verdicts[7], "FAILED")
	})
}

func TestRecordedPingsReplay(t *testing.T) {
	found := false
	for name, recorded := range stage.Captures(t) {
		if slices.ContainsFunc(recorded.Comments, func(comment string) bool { return strings.HasPrefix(comment, "seed ") }) {
			found = true
			t.Run(name, func(t *testing.T) { stage.Play(t, func(s *stage.Stage) { replaysAlike(s, recorded) }) })
		}
	}
	if !found {
		t.Skip("ZMQDR_CAPTURES has no file from zmqdr ping --full --record")
	}
}

func TestPingHome(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		home := s.Start("HOME", "local_queues: {SYNC: }")
		for queue, want := range map[string]string{"SYNC": "prepare an XA branch and roll it back <nil>", "NOWHERE": "2085"} {
			var steps strings.Builder
			file := s.Parse(`home: {channel: {svrconn: S, conname: "HOME:1414"}, sync_queue: ` + queue + "}")
			trial := ping.Ping{File: file, Seed: mq.RandomID(), Network: s.Network.Dial, Report: func(step string, err error) { fmt.Fprintln(&steps, step, err) }}
			s.Equal("it passed", trial.Routes(s.Context()) == nil, queue == "SYNC")
			s.Contains(steps.String(), want)
		}
		s.Equal("left behind", []any{home.Depth("SYNC"), len(home.Display().Branches)}, []any{0, 0})
	})
}

func TestPingOfAnIntakeSaysAllThatIsToDoAndTakesNothing(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		source := s.Start("QM0", "local_queues: {TO.QM1: {get: disabled}}")
		source.Put("TO.QM1", "a", "b")
		var steps strings.Builder
		trial := ping.Ping{
			File: s.Parse(`intakes: {IN: {channel: {svrconn: S, conname: "QM0:1414"}, transmission_queue: TO.QM1}}`), Name: "IN",
			Network: s.Network.Dial, Report: func(step string, err error) { fmt.Fprintln(&steps, ping.Verdict(err), step, err) },
		}
		s.Refused(trial.Routes(s.Context()), mq.GetInhibited)
		s.Contains(steps.String(), "ALTER QLOCAL(TO.QM1) GET(ENABLED)", "DEFINE QLOCAL(ZMQDR.SYNC)", "USAGE(NORMAL)", "INDOUBT(NO)")

		source.Reload("local_queues: {TO.QM1: , ZMQDR.SYNC: }")
		s.Must(trial.Routes(s.Context()))
		s.Contains(steps.String(), "ok open TO.QM1 for exclusive input, and leave what it holds: 2")

		_, err := source.Connect().Open("TO.QM1", "", mq.OpenInputExclusive)
		s.Must(err)
		s.Must(trial.Routes(s.Context()))
		s.Contains(steps.String(), "note open TO.QM1 for exclusive input")
		s.Equal("depths", []int{source.Depth("TO.QM1"), source.Depth("ZMQDR.SYNC")}, []int{2, 0})
	})
}
