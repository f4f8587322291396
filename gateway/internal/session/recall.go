package session

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/relay"
	"github.com/zmqdr/zmqdr/gateway/internal/routed"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// When home defines a queue again that yields to it, an operator can recall the handles that are
// still routed. Each becomes a handle at home under the same number. A session's go together and
// between its units of work, once nothing waits here that their next messages must follow.

// An application that puts without a pause always has a message on its way. So a call waits a little
// for that to leave, though only now and then: the application must not stand still for a slow target.
const (
	recallWait      = 500 * time.Millisecond
	recallPoll      = 2 * time.Millisecond
	recallWaitEvery = 5 * time.Second
)

// recalls is how far a session has come with that.
type recalls struct {
	ever    atomic.Bool // so one of the gateway's own numbers may stand for a handle at home
	pending atomic.Bool
	waits   rate.Sometimes
}

// ask marks a handle as one that is to go home. Any goroutine may call it.
func (r *recalls) ask(h *routed.Handle) {
	h.Recalled.Store(true)
	r.ever.Store(true)
	r.pending.Store(true)
}

// awaitDelivery reports whether messages put at home now would overtake nothing that they must follow.
func (r *recalls) awaitDelivery(going []*routed.Handle) bool {
	if slices.ContainsFunc(going, (*routed.Handle).IsInGroup) {
		return false
	}
	hasEarlier := func() bool { return slices.ContainsFunc(going, (*routed.Handle).HasEarlier) }
	r.waits.Do(func() {
		for began := time.Now(); hasEarlier() && time.Since(began) < recallWait; {
			time.Sleep(recallPoll)
		}
	})
	return !hasEarlier()
}

// followRecalls comes before a put or a get, and sends the recalled handles home if it can.
// If that would break the application's units of work, or home will not open one, they stay routed.
func (s *Session) followRecalls() {
	if s.work.Has(txn.Here) || !s.recalls.pending.Swap(false) {
		return
	}
	going, staying := s.sortForRecall()
	var err error
	if home := s.site.File().Home; staying != "" && home != nil && home.MixedUnits == "refuse" {
		going = slices.DeleteFunc(going, func(h *routed.Handle) bool {
			switch h.Object().Use {
			case mqi.UsedInUnits:
				err = mq.UOWMixNotSupported.Because("its units of work may use %s too, and could not span home and the gateway; set home.sync_queue", staying)
			case mqi.Unused:
				s.recalls.pending.Store(true) // its first put will tell
				return true
			}
			return false
		})
	}
	if err == nil && !s.recalls.awaitDelivery(going) {
		s.recalls.pending.Store(true)
		return
	}
	if err == nil {
		err = s.reopenAtHome(going)
	}
	for _, h := range going {
		if err == nil {
			s.handles.close(h)
			continue
		}
		h.Recalled.Store(false)
		s.client.Refused(fmt.Errorf("a handle stays routed, until rebind is given again: %w", err), "object", h.Object().Name)
	}
}

// sortForRecall returns the handles that are to go home, and the name of a queue that stays here
// and that the session's units of work may use, or "".
func (s *Session) sortForRecall() (going []*routed.Handle, staying string) {
	staying = s.handles.onceInUnits
	for _, h := range s.handles.byID {
		o := h.Object()
		if queue, is := h.(*routed.Handle); is && queue.Recalled.Load() {
			if !o.Dropped && s.shared.Names.Yields(o.Resolved.Remote) {
				going = append(going, queue)
				continue
			}
			queue.Recalled.Store(false) // home has given the name up again
		}
		if o.Options&(mq.OpenInput|mq.OpenOutput) != 0 && o.Use != mqi.UsedOutsideUnits {
			staying = o.Name
		}
	}
	return going, staying
}

// reopenAtHome opens all of the handles there, or none.
func (s *Session) reopenAtHome(going []*routed.Handle) error {
	for i, h := range going {
		o := h.Object()
		asked, _, _ := o.Request.Object() // it was read at the open
		err := s.access.checkOpenAtHome(&asked, o)
		if err == nil {
			err = s.relay.Handles.Reopen(o.ID, o.Request, o.Name, relay.Target{Name: o.Resolved.Name, QMgr: o.QMgr})
		}
		if err != nil {
			for _, opened := range going[:i] {
				s.relay.Handles.Release(opened.Object().ID)
			}
			return err
		}
		s.access.noteOpenAtHome(o.Name, o.Options, s.relay.Handles)
	}
	return nil
}
