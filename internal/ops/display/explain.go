package display

import (
	"cmp"
	"fmt"

	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/routing"
)

// Explanation is how the next choice for a queue would go.
type Explanation struct {
	Queue  string `json:"queue"`
	Note   string `json:"note,omitempty"`
	Routes []Fate `json:"routes"`
}

// Fate is the step at which a route drops out, or "chosen".
type Fate struct {
	Xmitq       string       `json:"xmitq"`
	RemoteQueue string       `json:"remote_queue"`
	RemoteQMgr  string       `json:"remote_qmgr"`
	Step        routing.Step `json:"step"`
	Why         string       `json:"why"`
}

// Explain says how the next choice for a queue would go.
func (v *View) Explain(name string) (*Explanation, error) {
	table, state := v.Gateway.Table(), v.Channels.RouteState
	q := table.Resolve(name, "").Remote
	if q == nil {
		return nil, command.Unknown("routed or remote queue", name, QueueNames(table))
	}
	e := &Explanation{Queue: q.Name}
	if why := v.whyInactive(q); why != "" {
		e.Note = "inactive, so opens go home: " + why
	} else if q.Fixed {
		e.Note = "a remote queue, with one fixed route"
	}
	for i, step := range q.Explain(state) {
		r := q.Routes[i]
		why := v.whyNot(q, r, step)
		switch load := fmt.Sprintf("depth %d at weight %d", state(r).Depth, r.Weight); step {
		case routing.StepRank:
			why = fmt.Sprintf("rank %d is not the highest", r.Rank)
		case routing.StepPriority:
			why = fmt.Sprintf("priority %d is not the highest available", r.Priority)
		case routing.StepDepth:
			why = load + " is not the lowest"
		case routing.StepRotation:
			why = load + " ties, and it is another's turn"
		default:
			why = cmp.Or(why, load)
		}
		e.Routes = append(e.Routes, Fate{r.Xmitq, r.RemoteQueue, r.RemoteQMgr, step, why})
	}
	return e, nil
}

// QueueNames lists the routed and remote queues that applications can open.
func QueueNames(table *routing.Table) (names []string) {
	for _, q := range table.Queues() {
		if !q.Hidden {
			names = append(names, q.Name)
		}
	}
	return names
}
