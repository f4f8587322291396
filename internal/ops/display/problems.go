package display

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// These agree with the alerts in deploy/alerts.yaml.
const (
	branchIsOldAfter = 5 * time.Minute
	diskIsLowBelow   = 1 << 30
)

// Problem is something that needs an operator. disp and the status page both lead with these.
type Problem struct {
	Title  string `json:"title"`
	Reason string `json:"reason"`
	Backlog
	Queues  []string `json:"queues,omitempty"` // the names that applications put to, and that it touches
	Command string   `json:"command"`          // the runbook's next step, or empty
}

// FindProblems puts first what touches the whole gateway. What an operator has asked for, such as a
// suspension, is no problem, unless it strands messages.
func (d *Snapshot) FindProblems() []Problem {
	problems := append(d.gatewayProblems(), d.poolProblems()...)
	served, running := map[string][]string{}, map[string]bool{}
	for _, q := range slices.Concat(d.Queues, d.RemoteQueues) {
		for _, r := range q.Routes {
			served[r.Xmitq] = slices.Compact(append(served[r.Xmitq], q.Name))
		}
	}
	for _, x := range d.Xmitqs {
		if p, found := channelProblem(x); found {
			p.Queues = served[x.Name]
			problems = append(problems, p)
		}
		running[x.Name] = x.ChannelState == channel.Running
		if x.MaxDepth > 0 && x.Depth >= x.MaxDepth {
			problems = append(problems, x.full(served[x.Name]))
		}
	}
	problems = append(problems, slices.Concat(d.intakeProblems(), d.keyProblems(), d.barrierProblems())...)
	for _, q := range slices.Concat(d.Queues, d.RemoteQueues) {
		for _, r := range q.Routes {
			if running[r.Xmitq] && r.FarEnd != nil && r.FarEnd.Unread {
				problems = append(problems, Problem{
					fmt.Sprintf("Nothing reads %s on %s", r.RemoteQueue, r.RemoteQMgr), fmt.Sprintf("its depth there is %d; start the application that reads it", r.FarEnd.Depth),
					r.Backlog, []string{q.Name}, "zmqdr explain " + q.Name,
				})
			}
		}
	}
	for _, q := range d.LocalQueues {
		if q.Name == mq.DeadLetterQueue && q.Depth > 0 {
			problems = append(problems, Problem{"There are dead letters", "each says why it could not be delivered; mend that, and then retry it", q.backlog(), nil, "zmqdr browse " + q.Name})
		} else if q.MaxDepth > 0 && q.Depth >= q.MaxDepth {
			problems = append(problems, q.full(nil))
		}
	}
	for _, b := range d.Branches {
		if age := d.Time.Sub(b.Since); age > branchIsOldAfter {
			reason := cmp.Or(b.Problem, "its transaction manager has not decided it")
			problems = append(problems, Problem{"Branch " + b.ID + " is still " + b.State, reason, Backlog{b.Messages, age.Seconds()}, nil, "zmqdr resolve " + b.ID})
		}
	}
	return problems
}

func (d *Snapshot) gatewayProblems() []Problem {
	problems := []Problem{}
	add := func(title, reason, command string) {
		if reason != "" {
			problems = append(problems, Problem{Title: title, Reason: reason, Command: command})
		}
	}
	add("Puts are refused", d.Store.Problem, "")
	if d.Store.Problem == "" && d.Store.FreeBytes < diskIsLowBelow {
		add("The store is low on room", fmt.Sprintf("%d MiB is free; add room, or drain the backlog", d.Store.FreeBytes>>20), "")
	}
	add("The routing file was refused, and the last good one stays in use", d.Config.Error, "zmqdr check FILE")
	if d.Home != nil {
		add(strings.TrimSpace("Home queue manager "+d.Home.QMgr)+" is not available", d.Home.Problem, "")
	}
	for _, id := range slices.Sorted(maps.Keys(d.Store.Left)) {
		add("Store "+id+" has no owner, and is left alone", d.Store.Left[id], "zmqdr stores")
	}
	return problems
}

func (d *Snapshot) keyProblems() (problems []Problem) {
	for _, q := range d.Queues {
		if k := q.WithoutKey; k != nil && k.Most && !k.Spread {
			problems = append(problems, Problem{
				Title:  fmt.Sprintf("Most messages to %s lack its key, %s", q.Name, q.Key),
				Reason: "they stay in order, but all go one way; correct key, whose case matters, or write without_key: spread",
				Queues: []string{q.Name}, Command: "zmqdr explain " + q.Name,
			})
		}
	}
	return problems
}

func channelProblem(x Xmitq) (p Problem, found bool) {
	p = Problem{Reason: x.Problem, Backlog: x.backlog()}
	switch {
	case x.Orphaned:
		p.Title, p.Command = x.Name+" is an orphan", "zmqdr retry "+x.Name
	case x.ChannelState == channel.Resolving || x.InDoubt > 0:
		p.Title, p.Command = x.Name+" has a batch or a marker in doubt", "zmqdr resolve "+x.Name
		p.Reason = cmp.Or(p.Reason, "its channel is "+string(x.ChannelState))
	case x.lacksSyncQueue:
		p.Title = x.Name + " waits for its sync queue"
	case x.ChannelState == channel.Paused && x.Problem != "":
		p.Title = x.Name + " has a swing that is unfinished"
	case x.ChannelState == channel.Retrying:
		p.Title, p.Command = x.Name+" is down", "zmqdr swing "+x.Name+" --dry-run"
	case x.ChannelState == channel.Stopped && (x.Depth > 0 || !x.Suspended):
		p.Title, p.Reason, p.Command = x.Name+" is stopped", cmp.Or(p.Reason, "by an operator"), "zmqdr start "+x.Name
	case x.ChannelState == channel.Running && x.Problem != "":
		p.Title, p.Command = x.Name+" cannot deliver to a queue", "zmqdr browse "+x.Name
	}
	return p, p.Title != ""
}

func (c Contents) backlog() Backlog { return Backlog{c.Depth, c.OldestSeconds} }

func (c Contents) full(queues []string) Problem {
	return Problem{c.Name + " is full", fmt.Sprintf("it is at its max_depth, %d, so puts to it get 2053", c.MaxDepth), c.backlog(), queues, "zmqdr browse " + c.Name}
}
