package relay

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/zmqdr/zmqdr/internal/mq"
)

func TestWhatAnApplicationIsToldOfABreak(t *testing.T) {
	// The calls are one with no lasting effect, one with, and a commit.
	for name, c := range map[string]struct {
		err  error
		want []mq.Reason
	}{
		"home never had it": {beforeTheCall(&trouble{cause: errBroken}), []mq.Reason{mq.ResourceProblem, mq.ResourceProblem, mq.BackedOut}},
		"no answer came":    {&trouble{cause: errBroken}, []mq.Reason{mq.ResourceProblem, mq.CallInterrupted, mq.CallInterrupted}},
		"home refused it":   {mq.QFull, []mq.Reason{mq.QFull, mq.QFull, mq.QFull}},
	} {
		got := []mq.Reason{mq.ReasonOf(refusal(c.err, false)), mq.ReasonOf(refusal(c.err, true)), mq.ReasonOf(commitRefusal(c.err))}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
