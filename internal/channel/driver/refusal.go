package driver

import (
	"errors"
	"fmt"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// Fault says whose fault a failure is, and so what a channel can do about it.
type Fault int

// The faults.
const (
	Connection    Fault = iota // no refusal at all: the call may have taken effect
	Destination                // it takes no message until a condition passes or is mended
	NoDestination              // the name leads nowhere, and may never again
	UnitTooLarge               // fewer messages at once would be taken
	Message                    // no retry of this message can succeed, and others can
	Unclear                    // only an experiment can tell the message's from the destination's
)

// Refusal is a target's no.
type Refusal struct {
	Fault Fault
	// Reason, if set, is MQ's nearest code. It is shown, and goes in the header of a dead letter.
	Reason mq.Reason
	cause  error
}

// Because returns the refusal as an error, with its cause in the target's own words.
func (r Refusal) Because(format string, args ...any) error {
	r.cause = fmt.Errorf(format, args...)
	if r.Reason != mq.OK {
		r.cause = r.Reason.Because("%w", r.cause)
	}
	return r
}

func (r Refusal) Error() string { return r.cause.Error() }
func (r Refusal) Unwrap() error { return r.cause }

// These come inside a refusal.
var (
	ErrUnaccounted = errors.New("MQSTAT does not account for every put")
	ErrShut        = errors.New("the broker takes no messages")
)

var faultsOfReasons = map[mq.Fault]Fault{
	mq.QueueFault: Destination, mq.NoSuchQueue: NoDestination, mq.MessageFault: Message,
	mq.UnclearFault: Unclear, mq.ConnectionFault: Destination,
}

// RefusalIn returns the refusal inside err, or the zero value. An MQ reason code counts as one,
// since that is how a queue manager refuses, and how any driver's conversion of a message does.
func RefusalIn(err error) Refusal {
	if r, is := errors.AsType[Refusal](err); is {
		return r
	}
	switch reason := mq.ReasonOf(err); reason {
	case mq.OK:
		return Refusal{}
	case mq.SyncpointLimitReached:
		return Refusal{UnitTooLarge, reason, err}
	default:
		return Refusal{faultsOfReasons[reason.Fault()], reason, err}
	}
}

// IsRefusal reports whether err is a failure that leaves the connection usable.
func IsRefusal(err error) bool { return RefusalIn(err).Fault != Connection }

// ErrSyncQueue is a sync queue that an administrator has yet to define, or to give rights to.
var ErrSyncQueue = errors.New("exactly once needs sync queue")
