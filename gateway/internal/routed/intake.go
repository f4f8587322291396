package routed

import (
	"context"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/routing"
)

// This file is how an intake's handle differs. It carries the messages of many applications, whose
// own handles cannot be seen, and another gateway may go on where it stops. So what a handle would
// keep together shares a slot, which the store and the pool keep in order.

// OpenForIntake makes a handle for messages that were put elsewhere.
func (r *Router) OpenForIntake(ctx context.Context, o *mqi.Object, work *txn.Work, intake string) (*Handle, error) {
	h, err := r.Open(ctx, o, work, intake, true)
	if err == nil {
		h.forIntake = true
		h.affinity.bind = h.bindUnder(h.ruled)
	}
	return h, err
}

// sharedSlot returns the slot of a message that an intake must keep with others. Even with
// bind: key, a segment goes by its GroupId: only the first has the key, and whoever takes the rest
// may never have seen that one.
func (h *Handle) sharedSlot(d *mq.Descriptor) (slot int, has bool) {
	switch bind := h.ruled.Bind; {
	case !h.forIntake:
	case bind == conf.BindOpen || bind == conf.BindCommit:
		return routing.SlotOf(mq.Trim(d.Origin.ApplName[:]) + "\x00" + mq.Trim(d.Identity.User[:])), true
	case d.MsgFlags&mq.FlagSegment != 0 || bind == conf.BindGroup && d.MsgFlags&mq.FlagInGroup != 0:
		return routing.SlotOf(d.GroupID.String()), true
	}
	return 0, false
}
