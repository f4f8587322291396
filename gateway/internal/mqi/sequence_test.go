package mqi

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/zmqdr/zmqdr/internal/mq"
)

func TestLogicalOrderNumbersGroupsAndSegments(t *testing.T) {
	type place struct {
		Group          byte
		Number, Offset int32
		Refused        mq.Reason
	}
	var at Sequence
	var groups byte
	newID := func() mq.ID {
		groups++
		return mq.ID{groups}
	}
	for i, c := range []struct {
		flags     int32
		syncpoint bool
		want      place
		closing   mq.Reason
	}{
		{0, true, place{0, 1, 0, mq.OK}, mq.OK},
		{mq.FlagInGroup, true, place{1, 1, 0, mq.OK}, mq.IncompleteGroup},
		{0, true, place{Refused: mq.IncompleteGroup}, mq.IncompleteGroup},
		{mq.FlagInGroup, false, place{Refused: mq.InconsistentUOW}, mq.IncompleteGroup},
		{mq.FlagLastInGroup | mq.FlagSegment, true, place{1, 2, 0, mq.OK}, mq.IncompleteMsg},
		{mq.FlagLastInGroup, true, place{Refused: mq.IncompleteMsg}, mq.IncompleteMsg},
		{mq.FlagLastInGroup | mq.FlagLastSegment, true, place{1, 2, 10, mq.OK}, mq.OK},
		{mq.FlagLastInGroup, false, place{2, 1, 0, mq.OK}, mq.OK},
	} {
		d := mq.Descriptor{Version: 2, MsgFlags: c.flags}
		var err error
		at, err = at.Place(&d, 10, true, c.syncpoint, newID)
		got := place{d.GroupID[0], d.MsgSeqNumber, d.Offset, mq.ReasonOf(err)}
		if diff := cmp.Diff([]any{c.want, c.closing}, []any{got, at.Unfinished()}); diff != "" {
			t.Errorf("put %d (-want +got):\n%s", i, diff)
		}
	}
}
