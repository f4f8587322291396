package stage

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/rfh2"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
)

const sourceRoutes = "local_queues: {OUT: {}, REPORTS: {}}"

func openSource(s *Stage, options int32) (*client.Conn, *client.Queue, error) {
	conn, err := s.Dial(client.Options{Address: "source:1414"})
	s.Must(err)
	queue, err := conn.Open("OUT", "", options)
	return conn, queue, err
}

func take(queue *client.Queue, wait time.Duration) (*client.Message, error) {
	m, err := queue.Get(client.Wanted{Options: mq.GetSyncpoint, Wait: wait, Buffer: 4096})
	if err == nil {
		_, err = io.Copy(io.Discard, m.Body)
	}
	return m, err
}

func TestASourceRefusesAsItIsTold(t *testing.T) {
	Play(t, func(s *Stage) {
		n := s.Start("QM0", sourceRoutes)
		n.Put("OUT", "a", "b")
		var refusal mq.Reason
		source := Source{
			Queue: "OUT", Numbers: map[int32]int32{mq.AttrUsage: 1}, ClusterChannel: "TO.*", Backouts: 255,
			Open: func(options int32) mq.Reason {
				if options&mq.OpenBrowse != 0 {
					return mq.NotAuthorized
				}
				return mq.OK
			},
			Get: func() mq.Reason { return refusal },
		}
		actor := s.Act("source:1414", n, Script{})
		for _, plainGet := range []bool{false, true} {
			actor.Follow(Script{Source: source, PlainGet: plainGet})
			_, _, err := openSource(s, mq.OpenBrowse)
			s.Refused(err, mq.NotAuthorized)
			conn, queue, err := openSource(s, mq.OpenInputExclusive|mq.OpenInquire)
			s.Must(err)
			for _, input := range []int32{mq.OpenInputExclusive, mq.OpenInputShared, mq.OpenInputAsQDef} {
				_, _, err = openSource(s, input)
				s.Refused(err, mq.ObjectInUse)
			}
			numbers, text, err := queue.Inquire(mq.AttrUsage, mq.AttrClusterChannel, mq.AttrQueueType)
			s.Must(err)
			s.Equal("the attributes", []any{numbers, mq.Trim(text)}, []any{[]int32{1, 1}, "TO.*"})
			for _, refusal = range []mq.Reason{mq.GetInhibited, mq.ObjectChanged} {
				for _, wait := range []time.Duration{0, time.Second} {
					_, err = take(queue, wait)
					s.Refused(err, refusal)
				}
			}
			refusal = mq.OK
			_, err = take(queue, 0)
			s.Refused(err, mq.ObjectChanged)
			s.Must(queue.Close(0))
			queue, err = conn.Open("OUT", "", mq.OpenInputExclusive)
			s.Must(err)
			m, err := take(queue, 0)
			s.Must(err)
			s.Equal("BackoutCount", m.Descriptor.BackoutCount, int32(255))
			s.Must(conn.Disconnect())
		}
		s.Equal("what MQDISC left", n.Depth("OUT"), 0)
	})
}

func TestACommitIsCutWithEachOutcome(t *testing.T) {
	Play(t, func(s *Stage) {
		n := s.Start("QM0", sourceRoutes)
		d := mq.NewDescriptor()
		d.Report, d.ReplyToQ = mq.ReportDelivery, mq.NameOf("REPORTS")
		n.PutWhole("OUT", d, nil)
		actor := s.Act("source:1414", n, Script{})
		for taken, cut := range []mq.Reason{CutBeforeCommit, CutAfterCommit} {
			actor.Follow(Script{Commit: func([]Put) mq.Reason { return cut }})
			conn, queue, err := openSource(s, mq.OpenInputExclusive)
			s.Must(err)
			_, err = take(queue, 0)
			s.Must(err)
			s.Equal("that the commit failed", conn.Commit() != nil, true)
			s.Pass(time.Second)
			s.Equal("messages and CODs", []int{n.Depth("OUT"), n.Depth("REPORTS")}, []int{1 - taken, taken})
		}
	})
}

func TestPropertiesVanishUnlessForced(t *testing.T) {
	Play(t, func(s *Stage) {
		n := s.Start("QM0", sourceRoutes)
		d := mq.NewDescriptor()
		mq.Pad(d.Format[:], mq.FormatRFH2)
		h := rfh2.Header{Version: 2, FolderCCSID: mq.CCSIDUTF8, Folders: [][]byte{[]byte("<usr><a>1</a></usr> ")}}
		data := field.Append(nil, d.BodyFormat(), &h)
		n.PutWhole("OUT", d, data)
		s.Act("source:1414", n, Script{Source: Source{Queue: "OUT"}})
		conn, queue, err := openSource(s, mq.OpenInputShared)
		s.Must(err)
		m, err := queue.Get(client.Wanted{Options: mq.GetSyncpoint, Buffer: 4096})
		s.Must(err)
		forced, err := io.ReadAll(m.Body)
		s.Must(err)
		s.Must(conn.Backout())
		c := s.Call(client.Options{Address: "source:1414"})
		unforced := c.Get(c.Open("OUT", mq.OpenInputShared), 0).Body
		s.Equal("the two gets", []string{string(forced), strings.TrimSpace(unforced[40:])}, []string{string(data), ""})
	})
}
