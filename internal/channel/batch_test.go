package channel

import (
	"slices"
	"testing"
)

// paths walks every way from a step to an end.
func paths(from step, before []step, visit func([]step)) {
	path := append(slices.Clip(before), from)
	if from.isEnd() {
		visit(path)
		return
	}
	for _, o := range []outcome{done, absent, refused, failed} {
		paths(from.next(o), path, visit)
	}
}

func TestCommitLeavesOnlyAfterEveryStepBeforeIt(t *testing.T) {
	whole := []step{swapMarkers, putMessages, checkPuts, recordDoubt, commit}
	paths(firstStep(false, true), nil, func(path []step) {
		steps, end := path[:len(path)-1], path[len(path)-1]
		if sent := slices.Contains(path, commit); !slices.Equal(steps, whole[:len(steps)]) || sent == (end == abandon) || end == requeue {
			t.Error("a batch can go", path)
		}
	})
	for _, s := range whole[:4] {
		if s.next(absent) != abandon || s.next(refused) != abandon || s.next(failed) != abandon {
			t.Error("a batch goes on after a failure at", s)
		}
	}
}

func TestOnlyAMarkerEndsADoubt(t *testing.T) {
	for _, c := range []struct {
		newMarker, previous outcome
		want                step
	}{
		{done, absent, deleteBatch}, {absent, done, requeue}, {absent, absent, stayInDoubt}, {failed, done, stayInDoubt}, {absent, failed, stayInDoubt},
		{refused, done, stayInDoubt}, {absent, refused, stayInDoubt},
	} {
		end := firstStep(true, true).next(c.newMarker)
		if !end.isEnd() {
			end = end.next(c.previous)
		}
		if end != c.want {
			t.Errorf("%+v ends in %d", c, end)
		}
	}
}

func TestWithoutMarkersOnlyItsTargetsAnswerEndsADoubt(t *testing.T) {
	for s := firstStep(true, false); !s.isEnd(); s = s.next(done) {
		if s.next(failed) != stayInDoubt {
			t.Error("a silence ends the doubt at", s)
		}
	}
}
