package relay

import (
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Waits reports whether home has sent anything, or is being waited for.
func (r *Relay) Waits() bool {
	return r.line != nil && (len(r.line.incoming) > 0 || r.line.ended.Load()) || r.dialling != nil || len(r.parked()) > 0
}

// parked returns the handles whose listeners wait for home to return.
func (r *Relay) parked() (parked []*handle) {
	for _, h := range r.handles {
		if d := &h.demands; d.standing != nil && (!d.sent || !r.isOpen(h)) {
			parked = append(parked, h)
		}
	}
	return parked
}

// Busy reports whether home could at any moment remove a persistent message for good, for a get that waits outside syncpoint.
func (r *Relay) Busy() bool {
	if r.line == nil {
		return false
	}
	for _, h := range r.line.handles {
		if d := &h.demands; d.standing != nil && d.standing.Wanted <= 1 && r.getLasts(d.options) && !r.getJoins(d.options) {
			return true
		}
	}
	return false
}

// Poll passes on what home has sent, and brings the listeners back after a break.
func (r *Relay) Poll(pause *transport.Pause) error {
	if err := r.drain(); err != nil {
		return err
	}
	if r.dialling != nil {
		select {
		case <-r.dialling.done:
		default:
			return nil // it wakes the conversation
		}
		if err := r.finishDialling(); err != nil {
			return r.giveUpOrRetry(pause, r.parked(), err)
		}
		return r.resume(pause, r.parked())
	}
	parked := r.parked()
	switch {
	case len(parked) == 0:
	case time.Now().Before(r.retryAt) && (r.line == nil || r.refused):
		pause.EndBy(r.retryAt)
	case r.line == nil:
		r.startDialling()
	default:
		return r.resume(pause, parked)
	}
	return nil
}

func (r *Relay) resume(pause *transport.Pause, parked []*handle) error {
	r.refused = false
	for _, h := range parked {
		err := r.reachHandle(h)
		if err == nil {
			err = r.sendDemand(h, r.client.Header(wire.TypeDemand, wire.RequestUnanswered), h.demands.standing)
		}
		if err != nil {
			if err := r.giveUpOrRetry(pause, []*handle{h}, err); err != nil || r.line == nil {
				return err
			}
		}
	}
	if len(parked) == 0 {
		return nil
	} else if err := r.repeat(r.transactionAllowed); !isTrouble(err) {
		return err
	}
	r.client.Wake()
	return nil
}

// giveUpOrRetry fails the listeners if waiting cannot help. A refused login is not tried again, which could lock the account.
func (r *Relay) giveUpOrRetry(pause *transport.Pause, parked []*handle, cause error) error {
	failure := refusal(cause, false)
	reason := mq.ReasonOf(failure)
	if reason == mq.OK {
		return failure
	}
	r.retryAt, r.refused = time.Now().Add(retryEvery), true
	pause.EndBy(r.retryAt)
	for _, h := range parked {
		r.client.Refused(failure, "call", "MQGET", "object", h.opening.name)
		if reason == mq.NotAuthorized || reason == mq.QDeleted {
			h.demands.standing = nil
			if err := r.client.FailDemand(h.id, failure); err != nil {
				return err
			}
		}
	}
	return nil
}
