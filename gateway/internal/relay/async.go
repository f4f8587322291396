package relay

import (
	"errors"

	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// AsyncPuts accounts for the asynchronous puts that were carried home, and that no MQSTAT has covered.
type AsyncPuts struct {
	conn            *Connection
	inUnit, outside int32
	lost            int32 // those whose outcome went with a line
	owesStat        bool  // home has had any since the last MQSTAT
}

// UnitBegan is part of [txn.Follower].
func (a *AsyncPuts) UnitBegan() {}

// UnitEnded forgets the unit's asynchronous puts, since its outcome speaks for them.
func (a *AsyncPuts) UnitEnded(bool) { a.inUnit = 0 }

// Stat adds what home says of the asynchronous puts to stat. If it cannot say, they count as failed.
// It reports whether home has answered the client itself, which it does when there is nothing to add.
func (a *AsyncPuts) Stat(call *transport.Call, stat *wire.Stat) (answered bool, err error) {
	if err := a.conn.Drain(); err != nil {
		return false, err
	}
	if a.conn.line != nil && a.owesStat {
		var theirs wire.Stat
		p, err := a.conn.ask(call.First, &call.Data, 0)
		switch {
		case err != nil && !isTrouble(err):
			return false, err
		case err != nil:
		case p.failed() || p.ReadAt(wire.CallLength, &theirs) != nil || endsConnection(theirs.Reason):
			_ = a.conn.lose(errors.New("it could not account for the asynchronous puts"), false)
		default:
			a.inUnit, a.outside, a.owesStat = 0, 0, false
			if a.lost == 0 && stat.Succeeded+stat.Warned+stat.Failed == 0 {
				return true, a.conn.answer(call, p)
			}
			stat.Add(&theirs)
		}
	}
	if a.lost > 0 {
		blank := mq.NameOf("")
		stat.Add(&wire.Stat{Completion: mq.Failed, Reason: mq.CallInterrupted, Failed: a.lost, Queue: blank, QMgr: blank, ResolvedQueue: blank, ResolvedQMgr: blank})
		a.lost = 0
	}
	return false, nil
}
