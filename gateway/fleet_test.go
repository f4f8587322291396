package gateway_test

import (
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/stage"
)

func TestQuiesceMovesApplicationsBetweenUnitsOfWork(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", withOther)
		idle, busy, unheard, fixed := reconnecting(s, n), reconnecting(s, n), reconnecting(s, n), n.Call()
		busyHandle, fixedHandle := busy.Open("OTHER", mq.OpenOutput), fixed.Open("OTHER", mq.OpenOutput)
		busy.Put(busyHandle, inUnit, "a")
		unheard.Put(unheard.Open("OTHER", mq.OpenOutput), mq.PutAsyncResponse, "b")
		n.Gateway.Quiesce(true)
		s.Same("moved", []bool{idle.Ends(time.Second), busy.Ends(time.Second), unheard.Ends(time.Second), fixed.Ends(time.Second)}, "[true false false false]")
		_, err := s.Dial(client.Options{Address: n.Address()})
		s.Refused(err, mq.QMgrNotAvailable)
		s.Same("a put that starts work, and one that goes on", []any{fixed.Put(fixedHandle, 0, ""), busy.Put(busyHandle, inUnit, "c"), busy.Commit()}, []any{mq.QMgrQuiescing, mq.OK, mq.OK})
		s.Same("after its commit", []any{busy.Ends(time.Second), n.Depth("OTHER")}, "[true 3]")
	})
}

func TestShedKeepsTheOldest(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", withOther)
		old := reconnecting(s, n)
		s.Pass(time.Second)
		young := reconnecting(s, n)
		n.Gateway.Shed(1, 10*time.Second)
		s.Same("leaving", []bool{n.Display().Applications[0].Leaving, n.Display().Applications[1].Leaving}, "[false true]")
		s.Same("moved", []bool{young.Ends(time.Second), old.Ends(time.Second), reconnecting(s, n).Ends(time.Second)}, "[true false true]")
		s.Pass(10 * time.Second)
		s.Same("after the period", reconnecting(s, n).Ends(time.Second), false)
	})
}
