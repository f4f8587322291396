package routing

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/conf"
)

func fileWith(routes ...conf.Route) *conf.File {
	for i := range routes {
		routes[i].Destination = conf.Destination{Xmitq: fmt.Sprint(i), RemoteQueue: "EVENTS", RemoteQMgr: fmt.Sprint("T", i)}
		routes[i].Weight = max(routes[i].Weight, 1)
	}
	return &conf.File{RoutedQueues: map[string]*conf.RoutedQueue{"RQ": {Routes: routes, FailbackAfter: time.Minute}}}
}

func queueWith(routes ...conf.Route) *Queue { return NewTable(fileWith(routes...), nil).Queues()[0] }

func standing(q *Queue, states []State) func(*Route) State {
	return func(r *Route) State { return states[slices.Index(q.Routes, r)] }
}

// In each case the second route wins, though later steps would favour the first.
func TestEachStepComesBeforeTheNext(t *testing.T) {
	for _, c := range []struct {
		step   Step
		routes [2]conf.Route
		states [2]State
	}{
		{StepRoom, [2]conf.Route{{Rank: 9}}, [2]State{{PutDisabled: true}, {Full: true, Suspended: true}}},
		{StepRoom, [2]conf.Route{{Rank: 9}}, [2]State{{Full: true}, {Suspended: true}}},
		{StepSuspended, [2]conf.Route{{Rank: 9}}, [2]State{{Suspended: true}, {Down: true}}},
		{StepRank, [2]conf.Route{{Priority: 9}, {Rank: 1}}, [2]State{{}, {Down: true}}},
		{StepChannel, [2]conf.Route{{Priority: 9}}, [2]State{{Down: true}, {NoReader: true}}},
		{StepReader, [2]conf.Route{{Priority: 9}}, [2]State{{NoReader: true}, {Depth: 9}}},
		{StepFailback, [2]conf.Route{{Priority: 9}}, [2]State{{UpFor: time.Second}, {Depth: 9}}},
		{StepPriority, [2]conf.Route{{}, {Priority: 1}}, [2]State{{}, {Depth: 9, UpFor: time.Hour}}},
		{StepDepth, [2]conf.Route{}, [2]State{{Depth: 2, Down: true}, {Depth: 1, Down: true}}},
		{StepDepth, [2]conf.Route{{}, {Weight: 3}}, [2]State{{Depth: 1}, {Depth: 2, UpFor: time.Second}}},
	} {
		q := queueWith(c.routes[:]...)
		state := standing(q, c.states[:])
		if got := q.Explain(state); !slices.Equal(got, []Step{c.step, Chosen}) || q.Choose(state) != q.Routes[1] {
			t.Errorf("%+v: %v", c, got)
		}
	}
}

func TestWeightsGiveShares(t *testing.T) {
	for _, backlog := range []bool{false, true} {
		q, states, chosen := queueWith(conf.Route{Weight: 1}, conf.Route{Weight: 2}, conf.Route{Weight: 5}), make([]State, 3), make([]float64, 3)
		for range 8000 {
			i := slices.Index(q.Routes, q.Choose(standing(q, states)))
			chosen[i]++
			if backlog {
				states[i].Depth++
			}
		}
		for i, r := range q.Routes {
			if math.Abs(chosen[i]/1000/float64(r.Weight)-1) > 0.03 {
				t.Errorf("backlog %t: shares are %v", backlog, chosen)
			}
		}
	}
}

func TestBackupGetsNothingWhileAPrimaryIsAvailable(t *testing.T) {
	q, states := queueWith(conf.Route{Weight: 99}, conf.Route{Priority: 1}, conf.Route{Priority: 1}), make([]State, 3)
	for n := range 1000 {
		states[1].Down, states[2].Down, states[1].Depth, states[2].Depth = n%3 == 1, n%3 == 2, n, n
		if q.Choose(standing(q, states)) == q.Routes[0] {
			t.Fatalf("the backup was chosen with %+v", states)
		}
	}
}

func TestTiesGoToTheLeastRecentlyUsedAcrossReloads(t *testing.T) {
	var table *Table
	var order string
	for range 7 {
		table = NewTable(fileWith(make([]conf.Route, 3)...), table)
		chosen := table.Queues()[0].Choose(func(*Route) State { return State{} })
		chosen.Count(1)
		order += chosen.Xmitq
	}
	if uses := table.Queues()[0].Routes[0].UseCount(); order != "0120120" || uses != 3 {
		t.Errorf("order %s, use count %d", order, uses)
	}
}

func TestDepthCountsOnlyAgainstARouteThatIsBehind(t *testing.T) {
	routes := []conf.Route{{Destination: conf.Destination{Xmitq: "HEAVY"}, Weight: 95}, {Destination: conf.Destination{Xmitq: "LIGHT"}, Weight: 5}}
	for keepsUp, want := range map[bool]int{true: 50, false: 1000} {
		q := NewTable(&conf.File{RoutedQueues: map[string]*conf.RoutedQueue{"RQ": {Routes: routes}}}, nil).Queues()[0]
		light := 0
		for range 1000 {
			chosen := q.Choose(func(r *Route) State { return State{Depth: 2 * (r.Weight - 5), KeepsUp: keepsUp} })
			light += int(count(chosen.Xmitq == "LIGHT"))
		}
		if light < want-1 || light > want+1 {
			t.Errorf("with KeepsUp %v the light route got %d of 1000, want %d", keepsUp, light, want)
		}
	}
}
