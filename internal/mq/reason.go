package mq

import (
	"errors"
	"fmt"
)

// Completion codes.
const (
	Completed = 0
	Warning   = 1
	Failed    = 2
)

// Reason is an MQ reason code. As an error it means that the call was
// answered and refused, so its outcome is known.
type Reason int32

func (r Reason) Error() string {
	if name := reasons[r].name; name != "" {
		return fmt.Sprintf("%d MQRC_%s", int32(r), name)
	}
	if r == NotForTransmission {
		return fmt.Sprintf("%d MQFB_XMIT_Q_MSG_ERROR", int32(r))
	}
	if r == ByOperator {
		return fmt.Sprintf("%d, chosen by an operator", int32(r))
	}
	return fmt.Sprintf("reason %d", int32(r))
}

// Because returns r with its cause.
func (r Reason) Because(format string, args ...any) error {
	return fmt.Errorf("%w: %w", r, fmt.Errorf(format, args...))
}

// ReasonOf returns the reason code inside err, or OK when it holds none.
func ReasonOf(err error) Reason {
	r, _ := errors.AsType[Reason](err)
	return r
}

// Fault says where the cause of a refusal lies, and so what can be done about it.
type Fault int

// The faults.
const (
	UnclearFault    Fault = iota // only an experiment can tell; also every code that we do not know
	MessageFault                 // no retry of this message can succeed, and others can
	QueueFault                   // the queue takes no message until a condition passes or is mended
	NoSuchQueue                  // the name leads nowhere, and may never again
	ConnectionFault              // the connection is ending, and the call may have taken effect
)

// Fault classes the refusal of an open, a put or a commit.
func (r Reason) Fault() Fault { return reasons[r].fault }
