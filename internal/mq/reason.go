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
	if name, known := reasonNames[r]; known {
		return fmt.Sprintf("%d MQRC_%s", int32(r), name)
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

// Condemns reports whether a put's failure lies in the message itself,
// so that no retry can succeed.
func (r Reason) Condemns() bool {
	switch r {
	case DataLengthError, MsgTooBigForQ, MsgTooBigForQMgr, MsgTooBigForChannel,
		ExpiryError, FeedbackError, MDError, MDEError, MissingReplyToQ, MsgTypeError,
		PersistenceError, PersistentNotAllowed, PriorityError, ReportOptionsError,
		MsgFlagsError, MsgSeqNumberError, OffsetError, OriginalLengthError, SegmentLengthZero,
		FormatError, HeaderError, RFHError, RFHFormatError, SourceCCSIDError:
		return true
	default:
		return false
	}
}
