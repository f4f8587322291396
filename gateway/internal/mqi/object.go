package mqi

import (
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/routing"
)

// Object is what every handle of the gateway's own has, whoever its owner is.
type Object struct {
	ID         int32  // 0 during an MQPUT1
	Name, QMgr string // as opened, but QMgr is empty for the gateway's own
	Options    int32
	Request    wire.Segment // the call that opened it, by which it can be opened at home
	Granted    string       // the name that the user's rights were checked for, which for a temporary queue is its model's

	Table    *routing.Table // that Resolved is from
	Resolved routing.Resolved
	// Dropped is set when the file no longer defines the name as it did. Resolved then keeps its last definition.
	Dropped bool

	Writing, Reading Sequence       // where puts and gets stand in their groups
	Context          *mq.Descriptor // of the last message got, for MQPMO_PASS_*_CONTEXT
	before           [2]Sequence    // at the start of the unit of work
	Use              Use
}

// Use is what is known of how an application uses a handle.
type Use byte

// A handle's use only moves down this list.
const (
	Unused Use = iota
	UsedOutsideUnits
	UsedInUnits
)

// Used records a put or a get.
func (o *Object) Used(syncpoint bool) {
	if syncpoint {
		o.Use = UsedInUnits
	} else if o.Use == Unused {
		o.Use = UsedOutsideUnits
	}
}

// Follow takes up a reloaded routing file. same says whether a new definition is still that of this object.
func (o *Object) Follow(table *routing.Table, same func(now *routing.Resolved) bool) {
	if o.Table == table {
		return
	}
	now := table.Resolve(o.Name, o.QMgr)
	o.Table = table
	o.Dropped = !same(&now)
	if !o.Dropped {
		o.Resolved = now
	}
}

// Require refuses a call unless the object was opened with one of options.
func (o *Object) Require(options int32, otherwise mq.Reason) error {
	if o.Options&options == 0 {
		return otherwise.Because("the handle was not opened for that")
	}
	return nil
}

// UnitBegan remembers where the object stands in its groups.
func (o *Object) UnitBegan() { o.before = [2]Sequence{o.Writing, o.Reading} }

// UnitEnded returns there after a backout.
func (o *Object) UnitEnded(committed bool) {
	if !committed {
		o.Writing, o.Reading = o.before[0], o.before[1]
	}
}

// Persistence is the queue's default.
func (o *Object) Persistence() int32 {
	if o.Resolved.Persistent {
		return mq.Persistent
	}
	return mq.NotPersistent
}

// Shown is an open queue as the operator sees it. The route is empty unless the handle is bound to one.
type Shown struct {
	Queue                          string
	Home                           bool
	Xmitq, RemoteQueue, RemoteQMgr string
}

// CheckOpen applies the rules for opening one of the gateway's own objects.
func CheckOpen(object *wire.Object, options int32) error {
	several := func(bits int32) bool { return options&bits&(options&bits-1) != 0 }
	switch {
	case options&mq.OpenAlternateUser != 0:
		return mq.NotAuthorized.Because("the gateway has no alternate user authority")
	case several(mq.OpenInput) || several(mq.OpenBind) || options&(mq.OpenInput|mq.OpenBrowse|mq.OpenOutput|mq.OpenInquire|mq.OpenSet) == 0:
		return mq.OptionsError.Because("open options %#x conflict, or ask for nothing", options)
	case object.Type == mq.ObjectQMgr && options&(mq.OpenInput|mq.OpenBrowse|mq.OpenOutput) != 0:
		return mq.OptionNotValidForType.Because("the queue manager can be opened only to inquire")
	}
	return nil
}
