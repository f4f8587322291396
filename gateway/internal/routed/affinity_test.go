package routed

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
)

var group = mq.ID{1}

func TestWhichChoiceAMessageGoesBy(t *testing.T) {
	const afresh, handles, groups = "afresh", "the handle's", "its group's"
	// The messages are a plain one, one under syncpoint, one in a group, and a segment.
	for bind, want := range map[conf.Bind][]string{
		conf.BindOpen:   {handles, handles, handles, handles},
		conf.BindCommit: {afresh, handles, groups, groups},
		conf.BindGroup:  {afresh, afresh, groups, groups},
		conf.BindPut:    {afresh, afresh, afresh, groups},
		conf.BindKey:    {afresh, afresh, afresh, groups},
	} {
		var got []string
		for i, flags := range []int32{0, 0, mq.FlagInGroup, mq.FlagSegment} {
			a := affinity{bind: bind}
			switch key, bound := a.keyFor(&mq.Descriptor{GroupID: group, MsgFlags: flags}, i == 1); {
			case !bound:
				got = append(got, afresh)
			case key == group:
				got = append(got, groups)
			default:
				got = append(got, handles)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("bind: %s (-want +got):\n%s", bind, diff)
		}
	}
}

func TestACommitEndsTheGroupsThatEndedAndABackoutThoseThatBegan(t *testing.T) {
	begun, ended := mq.ID{2}, mq.ID{3}
	for committed, want := range map[bool][]mq.ID{true: {ended}, false: {begun}} {
		a := affinity{bind: conf.BindGroup}
		a.stored(begun, &mq.Descriptor{MsgFlags: mq.FlagInGroup}, true, true)
		a.stored(ended, &mq.Descriptor{MsgFlags: mq.FlagInGroup | mq.FlagLastInGroup}, false, true)
		if diff := cmp.Diff(want, a.unitEnded(committed, false)); diff != "" {
			t.Errorf("committed %t (-want +got):\n%s", committed, diff)
		}
	}
}
