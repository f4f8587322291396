package relay

import (
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Waits reports whether home has sent anything, or is being waited for.
func (ds *Demands) Waits() bool {
	return ds.conn.line != nil && (len(ds.conn.line.incoming) > 0 || ds.conn.line.ended.Load()) || ds.conn.dialling != nil || len(ds.parked()) > 0
}

// parked returns the handles whose listeners wait for home to return.
func (ds *Demands) parked() (parked []*handle) {
	for _, h := range ds.handles.byID {
		if d := &h.demands; d.standing != nil && (!d.sent || !h.isOpenOn(ds.conn)) {
			parked = append(parked, h)
		}
	}
	return parked
}

// Busy reports whether home could at any moment remove a persistent message for good, for a get that
// waits outside syncpoint.
func (ds *Demands) Busy() bool {
	if ds.conn.line == nil {
		return false
	}
	for _, h := range ds.conn.line.handles {
		if d := &h.demands; d.standing != nil && d.standing.Wanted <= 1 && ds.unit.getLasts(d.options) && !ds.unit.getJoins(d.options) {
			return true
		}
	}
	return false
}

// Poll passes on what home has sent, and brings the listeners back after a break.
func (ds *Demands) Poll(pause *transport.Pause) error {
	if err := ds.conn.Drain(); err != nil {
		return err
	}
	if ds.conn.dialling != nil {
		select {
		case <-ds.conn.dialling.done:
		default:
			return nil // it wakes the conversation
		}
		if err := ds.conn.finishDialling(); err != nil {
			return ds.giveUpOrRetry(pause, ds.parked(), err)
		}
		return ds.resume(pause, ds.parked())
	}
	parked := ds.parked()
	switch {
	case len(parked) == 0:
	case time.Now().Before(ds.conn.retryAt) && (ds.conn.line == nil || ds.refused):
		pause.EndBy(ds.conn.retryAt)
	case ds.conn.line == nil:
		ds.conn.startDialling()
	default:
		return ds.resume(pause, parked)
	}
	return nil
}

func (ds *Demands) resume(pause *transport.Pause, parked []*handle) error {
	ds.refused = false
	for _, h := range parked {
		err := ds.handles.reach(h)
		if err == nil {
			err = ds.sendDemand(h, ds.conn.client.Header(wire.TypeDemand, wire.RequestUnanswered), h.demands.standing)
		}
		if err != nil {
			if err := ds.giveUpOrRetry(pause, []*handle{h}, err); err != nil || ds.conn.line == nil {
				return err
			}
		}
	}
	if len(parked) == 0 {
		return nil
	}
	if err := ds.repeat(ds.transactionAllowed); !isTrouble(err) {
		return err
	}
	ds.conn.client.Wake()
	return nil
}

// giveUpOrRetry fails the listeners if waiting cannot help. A refused login is not tried again, which
// could lock the account.
func (ds *Demands) giveUpOrRetry(pause *transport.Pause, parked []*handle, cause error) error {
	failure := refusal(cause, false)
	reason := mq.ReasonOf(failure)
	if reason == mq.OK {
		return failure
	}
	ds.conn.retryAt, ds.refused = time.Now().Add(retryEvery), true
	pause.EndBy(ds.conn.retryAt)
	for _, h := range parked {
		ds.conn.client.Refused(failure, "call", "MQGET", "object", h.opening.name)
		if reason == mq.NotAuthorized || reason == mq.QDeleted {
			h.demands.standing = nil
			if err := ds.conn.client.FailDemand(h.id, failure); err != nil {
				return err
			}
		}
	}
	return nil
}
