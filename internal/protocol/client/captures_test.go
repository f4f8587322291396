package client_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/capture"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/stage"
)

func dialRecorded(s *stage.Stage, segments []capture.Segment, compare func(ours, recorded wire.Segment)) (*client.Conn, error) {
	s.Replay("real", [][]capture.Segment{segments}, compare)
	return s.Dial(client.Options{Address: "real"})
}

func TestARealQueueManagersRepliesToAProducer(t *testing.T) {
	segments := stage.Capture(t, "jms-producer.txt")
	stage.Play(t, func(s *stage.Stage) {
		conn, err := dialRecorded(s, segments, nil)
		s.Must(err)
		queue, err := conn.Open("ANY", "", mq.OpenOutput)
		s.Must(err)
		s.Equal("an empty policy protects", queue.Protected, false)
		put := client.NewPut(mq.NewDescriptor(), mq.PutSyncResponse, 2)
		_, err = queue.Put(put, strings.NewReader("hi"))
		s.Must(err)
		s.Must(queue.Close(0))
		s.Must(conn.Disconnect())
		s.Equal("the queue manager", []string{conn.QMgr, conn.QMgrID[:8], string(put.Descriptor.MsgID[:7])}, []string{"QM1", "QM1_2025", "AMQ QM1"})
	})
}

func TestARealRefusal(t *testing.T) {
	segments := stage.Capture(t, "jms-refused.txt")
	stage.Play(t, func(s *stage.Stage) {
		_, err := dialRecorded(s, segments, nil)
		s.Refused(err, mq.NotAuthorized)
	})
}

// From the first get on, our requests must also be the recorded client's, byte for byte, but for
// the ones that carry its message.
func TestARealQueueManagersDeliveries(t *testing.T) {
	segments := stage.Capture(t, "java-pcf.txt")
	stage.Play(t, func(s *stage.Stage) {
		var compared []wire.Type
		conn, err := dialRecorded(s, segments, func(ours, recorded wire.Segment) {
			if ours.Type == wire.TypeDemand {
				var a, b wire.Demand
				_, _ = ours.Decode(&a)
				_, _ = recorded.Decode(&b)
				s.Equal("a demand",
					[]any{a.Handle, a.Received, a.Wanted, a.Seen, a.Flags, a.Selection.Index, ours.Request},
					[]any{b.Handle, b.Received, b.Wanted, b.Seen, b.Flags, b.Selection.Index, recorded.Request})
				ours.Body = recorded.Body
			} else if len(compared) == 0 || ours.Type == wire.TypePut {
				return
			}
			compared = append(compared, ours.Type)
			if !bytes.Equal(ours.Body, recorded.Body) || ours.Flags != recorded.Flags {
				s.Errorf("our %s is\n%q, and IBM's client sent\n%q", ours.Type, ours.Body, recorded.Body)
			}
		})
		s.Must(err)
		commands, err := conn.Open("SYSTEM.ADMIN.COMMAND.QUEUE", "", mq.OpenOutput)
		s.Must(err)
		replies, err := conn.Open("SYSTEM.DEFAULT.MODEL.QUEUE", "", mq.OpenInputExclusive)
		s.Must(err)
		s.Contains(replies.Object.Name, "AMQ.")
		var lengths []int
		for _, count := range []int{1, 2} {
			put := client.NewPut(mq.NewDescriptor(), 0, 0)
			_, err := commands.Put(put, nil)
			s.Must(err)
			for range count {
				m, err := replies.Get(client.Wanted{Selection: wire.Selection{Match: mq.MatchCorrelID, CorrelID: put.Descriptor.MsgID}, Wait: time.Minute, Buffer: 4096})
				s.Must(err)
				body, err := io.ReadAll(m.Body)
				s.Must(err)
				s.Equal("the reply's format", mq.Trim(m.Descriptor.Format[:]), "MQADMIN")
				lengths = append(lengths, len(body))
			}
		}
		s.Equal("the replies' lengths", lengths, []int{136, 52, 36})
		const deleteAndPurge = 2
		s.Must(errors.Join(commands.Close(0), replies.Close(deleteAndPurge), conn.Commit(), conn.Backout(), conn.Disconnect()))
		s.Pass(0)
		s.Equal("compared", compared, []wire.Type{
			wire.TypeDemand, wire.TypeDemand, wire.TypeDemand, wire.TypeClose, wire.TypeClose, wire.TypeCommit, wire.TypeBackout, wire.TypeDisconnect, wire.TypeSocketAction,
		})
	})
}
