package auth

import (
	"fmt"
	"strings"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Rights are what one user may reach.
type Rights struct {
	user string
	// Each is nil for no limit.
	queues, put, get, setContext conf.Patterns
}

// RightsOf goes by the file in use, so a user who has been removed has none.
func RightsOf(file *conf.File, name string) Rights {
	switch user := file.Users[name]; {
	case user != nil:
		return Rights{name, user.Queues, user.Put, user.Get, user.SetContext}
	case len(file.Users) > 0:
		return Rights{user: name, queues: conf.Patterns{}}
	}
	return Rights{}
}

// IsLimited reports whether there is anything that the user may not do.
func (r Rights) IsLimited() bool {
	return r.queues != nil || r.put != nil || r.get != nil || r.setContext != nil
}

// Open checks a queue's name, and what it is opened for.
func (r Rights) Open(queue string, options int32) error {
	var verb string
	switch {
	case queue == mq.PolicyQueue && options&(mq.OpenInput|mq.OpenOutput|mq.OpenSet) == 0:
		return nil // clients read it unasked, and home decides who may
	case !r.queues.Allow(queue):
		verb = "open"
	case options&mq.OpenOutput != 0 && !r.put.Allow(queue):
		verb = "put to"
	case options&(mq.OpenInput|mq.OpenBrowse) != 0 && !r.get.Allow(queue):
		verb = "get from or browse"
	case options&(mq.OpenSetAll|mq.OpenSetIdentity) != 0 && !r.setContext.Allow(queue):
		verb = "set context on"
	default:
		return nil
	}
	return mq.NotAuthorized.Because("user %q may not %s %q", r.user, verb, queue)
}

func (r Rights) mayPut(queue string) bool { return r.queues.Allow(queue) && r.put.Allow(queue) }

// Unchecked allows a call whose reach the gateway cannot tell only to a user with no limits.
func (r Rights) Unchecked(what string) error {
	if r.IsLimited() {
		return mq.NotAuthorized.Because("user %q has a list of queues, and %s could reach past it", r.user, what)
	}
	return nil
}

// commandQueues take messages that act on other objects.
var commandQueues = conf.Patterns{"SYSTEM.ADMIN.COMMAND.*", "SYSTEM.COMMAND.*", "SYSTEM.BROKER.*", "SYSTEM.DDELAY.*"}

// IsCommandQueue reports whether a message on a queue at home could act on other objects.
func IsCommandQueue(name string) bool { return commandQueues.Allow(name) }

// OpenAtHome checks the rest of an open whose name has passed [Rights.Open]. home is that queue manager's name.
func (r Rights) OpenAtHome(o *wire.Object, options int32, home string) error {
	switch qmgr, dynamic := o.QMgr.String(), o.DynamicName.String(); {
	case !r.IsLimited():
	case o.Type != mq.ObjectQueue:
		return r.Unchecked("a topic, or another object that is not a queue,")
	case o.Records != 0:
		return r.Unchecked("a distribution list")
	case options&mq.OpenAlternateUser != 0:
		return r.Unchecked("alternate user authority")
	case commandQueues.Allow(o.Name.String()):
		return r.Unchecked("a command")
	case dynamic != "" && !strings.HasSuffix(dynamic, "*") && !r.queues.Allow(dynamic):
		return r.Open(dynamic, 0) // which a model queue would create
	case qmgr != "" && qmgr != home:
		return r.Open(qmgr, mq.OpenOutput) // home would put to the transmission queue of that name
	}
	return nil
}

// OwnReports is the kinds of report that the gateway itself makes.
const OwnReports = mq.ReportException | mq.ReportExpiration | mq.ReportArrival | mq.ReportDelivery

// Put checks what a message can make home do: run it as a command, or send reports.
func (r Rights) Put(d *mq.Descriptor, atHome bool, home string) error {
	reports := d.Report & OwnReports
	if atHome {
		reports = d.Report & mq.ReportAny
	}
	switch qmgr := d.ReplyToQMgr.String(); {
	case !r.IsLimited():
	case atHome && mq.Trim(d.Format[:]) == mq.FormatCommand:
		return r.Unchecked("a command")
	case reports == 0:
	case qmgr != "" && qmgr != home && !r.mayPut(qmgr), !r.mayPut(d.ReplyToQ.String()), commandQueues.Allow(d.ReplyToQ.String()):
		return r.Unchecked(fmt.Sprintf("a report to %s at %q", d.ReplyToQ, qmgr))
	}
	return nil
}
