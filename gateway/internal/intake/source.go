package intake

import (
	"fmt"
	"strings"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
)

// This file judges a source, for a running intake and for ping alike.

// Findings are what a look at a source has shown.
type Findings struct {
	Depth int
	// Problem is why nothing can be taken, with the MQSC to run. It has any reason code, and 2042
	// means only that another reader has the queue.
	Problem  error
	Warnings []string
}

// attributes are those of a source that matter. A number that does not apply to the queue is negative.
type attributes struct {
	depth, usage, getInhibited, triggered, distLists int32
	clusterChannel                                   string
}

const usageTransmission = 1

// Open judges a source and, unless there is a problem, opens it for exclusive input.
func Open(conn *client.Conn, def *conf.Intake) (*client.Queue, Findings) {
	a, err := inquire(conn, def.Source())
	if err != nil {
		return nil, Findings{Problem: explain(def, err)}
	}
	found := judge(def, a)
	if found.Problem != nil {
		return nil, found
	}
	queue, err := conn.Open(def.Source(), "", mq.OpenInputExclusive|mq.OpenInquire|mq.OpenFailIfQuiescing)
	found.Problem = explain(def, err)
	return queue, found
}

func inquire(conn *client.Conn, name string) (a attributes, err error) {
	queue, err := conn.Open(name, "", mq.OpenInquire|mq.OpenFailIfQuiescing)
	if err != nil {
		return a, err
	}
	numbers, _, err := queue.Inquire(mq.AttrCurrentDepth, mq.AttrUsage, mq.AttrInhibitGet, mq.AttrTriggerControl)
	if err != nil {
		return a, err
	}
	a = attributes{depth: numbers[0], usage: numbers[1], getInhibited: numbers[2], triggered: numbers[3]}
	// These are asked for one by one, since z/OS lacks the first and old releases the second.
	if numbers, _, err := queue.Inquire(mq.AttrDistLists); err == nil {
		a.distLists = numbers[0]
	}
	if _, text, err := queue.Inquire(mq.AttrClusterChannel); err == nil {
		a.clusterChannel = mq.Trim(text)
	}
	if len(a.clusterChannel) == mq.TextLength(mq.AttrClusterChannel) && strings.Trim(a.clusterChannel, "*") == "" {
		a.clusterChannel = "" // which is how MQINQ says that it does not apply
	}
	return a, queue.Close(0)
}

func judge(def *conf.Intake, a attributes) Findings {
	name, found := def.Source(), Findings{Depth: int(max(a.depth, 0))}
	warn := func(format string, args ...any) {
		found.Warnings = append(found.Warnings, fmt.Sprintf(format, args...))
	}
	switch isTransmission := a.usage == usageTransmission; {
	case def.Queue == "" && !isTransmission:
		warn("%s has USAGE(NORMAL), not USAGE(XMITQ), so whoever may put to it can choose a message's destination and identity", name)
	case def.Queue != "" && isTransmission:
		warn("%s has USAGE(XMITQ), and its headers are passed on as data; to read them, write transmission_queue in place of queue", name)
	}
	if a.triggered > 0 {
		warn("%s is triggered, which can start another reader; run %s", name, alter(name, "NOTRIGGER"))
	}
	if a.distLists > 0 && def.Queue == "" {
		warn("%s takes distribution lists whole, and each is held in memory while it is split; run %s", name, alter(name, "DISTL(NO)"))
	}
	switch {
	case strings.HasPrefix(name, "SYSTEM.CLUSTER.TRANSMIT.") || a.clusterChannel != "":
		found.Problem = fmt.Errorf("%s is a cluster's transmission queue, whose messages MQ shares among channels and moves; "+
			"name a sender channel's, for which DISPLAY QLOCAL(%s) CLCHNAME shows none", name, mq.InMQSC(name))
	case a.getInhibited > 0:
		found.Problem = explain(def, mq.GetInhibited)
	}
	return found
}

func alter(queue, attribute string) string {
	return fmt.Sprintf("ALTER QLOCAL(%s) %s", mq.InMQSC(queue), attribute)
}

// explain adds what to do to a refusal of an open, an inquiry or a get. err may be nil.
func explain(def *conf.Intake, err error) error {
	switch name, reason := def.Source(), mq.ReasonOf(err); reason {
	case mq.ObjectInUse:
		return reason.Because("another gateway or a sender channel reads %s; DISPLAY QSTATUS(%s) TYPE(HANDLE) ALL shows which", name, mq.InMQSC(name))
	case mq.GetInhibited:
		return reason.Because("gets from %s are disabled, as a stopped sender leaves them; once that is STOPPED and not in doubt, run %s", name, alter(name, "GET(ENABLED)"))
	case mq.NotAuthorized:
		return reason.Because("the intake's user may not read %s; run %s", name, mq.Authorize(name, "GET,INQ"))
	case mq.UnknownObjectName:
		return reason.Because("the source has no queue %s; correct the routing file, or run DEFINE QLOCAL(%s)", name, mq.InMQSC(name))
	case mq.DataLengthError:
		return fmt.Errorf("the next message on %s is too long for the channel; run ALTER CHANNEL(%s) CHLTYPE(SVRCONN) MAXMSGL(%d): %w",
			name, mq.InMQSC(def.Channel.Svrconn), mq.MaxMessage, err)
	}
	return err
}

// ExplainSync is explain for the sync queue.
func ExplainSync(def *conf.Intake, err error) error {
	switch name, reason := def.Channel.SyncQueue, mq.ReasonOf(err); reason {
	case mq.UnknownObjectName:
		return reason.Because("the source has no sync queue %s; run %s", name, mq.DefineSyncQueue(name))
	case mq.NotAuthorized:
		return reason.Because("the intake's user may not use sync queue %s; run %s", name, mq.Authorize(name, "GET,PUT"))
	case mq.GetInhibited, mq.PutInhibited:
		return reason.Because("sync queue %s is disabled; run %s", name, alter(name, "GET(ENABLED) PUT(ENABLED)"))
	}
	return err
}
