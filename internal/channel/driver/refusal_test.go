package driver

import (
	"fmt"
	"io"
	"testing"

	"github.com/zmqdr/zmqdr/internal/mq"
)

func TestWhoseFaultAFailureIs(t *testing.T) {
	for err, want := range map[error]Fault{
		io.EOF:                                  Connection,
		mq.QFull:                                Destination,
		mq.UnknownObjectName:                    NoDestination,
		mq.SyncpointLimitReached:                UnitTooLarge,
		mq.Reason(2999):                         Unclear,
		fmt.Errorf("put: %w", mq.MsgTooBigForQ): Message,
		fmt.Errorf("put: %w", Refusal{Fault: Message}.Because("too long")): Message,
	} {
		if got := RefusalIn(err).Fault; got != want {
			t.Errorf("%v: got fault %d, want %d", err, got, want)
		}
	}
}
