package gateway_test

import (
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/stage"
)

func TestQuiesceMovesApplicationsBetweenUnitsOfWork(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", withOther)
		idle, busy, unheard, fixed := reconnecting(s, n), reconnecting(s, n), reconnecting(s, n), n.Call()
		busyHandle, fixedHandle := busy.Open("OTHER", mq.OpenOutput), fixed.Open("OTHER", mq.OpenOutput)
		busy.Put(busyHandle, inUnit, "a")
		unheard.Put(unheard.Open("OTHER", mq.OpenOutput), mq.PutAsyncResponse, "b")
		n.Gateway.Quiesce(true)
		s.Equal("moved", []bool{idle.Ends(time.Second), busy.Ends(time.Second), unheard.Ends(time.Second), fixed.Ends(time.Second)}, []bool{true, false, false, false})
		_, err := s.Dial(client.Options{Address: n.Address()})
		s.Refused(err, mq.QMgrNotAvailable)
		s.Equal("a put that starts work, and one that goes on", []any{fixed.Put(fixedHandle, 0, ""), busy.Put(busyHandle, inUnit, "c"), busy.Commit()},
			[]any{mq.QMgrQuiescing, mq.OK, mq.OK})
		s.Equal("after its commit", []any{busy.Ends(time.Second), n.Depth("OTHER")}, []any{true, 3})
	})
}

func TestShedKeepsTheOldest(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", withOther)
		old := reconnecting(s, n)
		s.Pass(time.Second)
		young := reconnecting(s, n)
		n.Gateway.Shed(1, 10*time.Second)
		s.Equal("leaving", []bool{n.Display().Applications[0].Leaving, n.Display().Applications[1].Leaving}, []bool{false, true})
		s.Equal("moved", []bool{young.Ends(time.Second), old.Ends(time.Second), reconnecting(s, n).Ends(time.Second)}, []bool{true, false, true})
		s.Pass(10 * time.Second)
		s.Equal("after the period", reconnecting(s, n).Ends(time.Second), false)
	})
}

func TestASessionsLastCallIsAnsweredAfterItsConnectionsSocketCloses(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", withOther+homeAt("NOWHERE:1414", "")) // so that there are no tags, and a process moves as one
		connection, plain, transacted := reconnecting(s, n), reconnecting(s, n), reconnecting(s, n)
		out, in := plain.Open("OTHER", mq.OpenOutput), transacted.Open("OTHER", mq.OpenOutput)
		plain.Put(out, 0, "a")
		transacted.Put(in, inUnit, "b")
		n.Gateway.Quiesce(true)
		s.Equal("closed during a unit of work", connection.Ends(time.Second), false)
		plain.Send(wire.TypePut, out, client.NewPut(mq.NewDescriptor(), 0, 1), "c")
		s.Equal("the commit", transacted.Commit(), mq.OK)
		s.Equal("closed by then", connection.Ends(time.Nanosecond), true)
		answer, reply := plain.Next(), wire.Call{}
		s.Must(answer.ReadAt(0, &reply))
		s.Equal("the put that was held", []any{reply.Reason, n.Depth("OTHER")}, []any{mq.OK, 3})
		s.Equal("a client that stays is closed", plain.Ends(time.Minute), true)
	})
}
