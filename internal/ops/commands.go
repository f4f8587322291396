package ops

import (
	"context"
	"fmt"

	"github.com/zmqdr/zmqdr/internal/ops/command"
)

type change func(context.Context, command.Request, command.Progress) (command.Outcome, error)

func (o *Operator) changes() map[string]change {
	return map[string]change{
		"reset":      o.reset,
		"stop":       o.stopOrStart,
		"start":      o.stopOrStart,
		"suspend":    o.suspendOrResume,
		"resume":     o.suspendOrResume,
		"rebind":     o.rebind,
		"quiesce":    o.quiesce,
		"rebalance":  o.rebalance,
		"swing":      o.mover.Swing,
		"resolve":    o.mover.Resolve,
		"retry":      o.mover.Retry,
		"purge":      o.mover.Purge,
		"deadletter": o.mover.DeadLetter,
		"movemsgs":   o.mover.TakeOver,
	}
}

// Do carries out a command. Each is in the audit log, and one that changes anything is in the
// ordinary log too.
func (o *Operator) Do(ctx context.Context, r command.Request, progress command.Progress) (any, error) {
	shown := r
	shown.Database, shown.Peers, shown.Key, shown.Properties = "", nil, nil, nil // which can hold passwords, or messages' data
	log := o.Audit.With("by", r.By, "request", shown)
	if o.changes()[r.Command] != nil || r.Command == "trace" {
		log.Info("command began") // since it may never end
	}
	result, err := o.do(ctx, r, progress)
	outcome, changed := result.(command.Outcome)
	if err != nil {
		log.Info("command", "result", "failed", "error", err.Error())
	} else if changed {
		log.Info("command", "result", "done", "summary", outcome.Summary)
	} else {
		log.Info("command", "result", "done")
	}
	return result, err
}

func (o *Operator) do(ctx context.Context, r command.Request, progress command.Progress) (any, error) {
	if other, r := o.forAdopted(r); other != nil {
		return other.do(ctx, r, progress)
	}
	switch r.Command {
	case "disp":
		return o.Display().Only(r.Name)
	case "explain":
		return o.view.Explain(r)
	case "browse":
		return o.view.Browse(ctx, r)
	case "stake":
		return o.view.Stake(r.Name)
	case "trace":
		return nil, o.Trace.Follow(ctx, r.Name, r.Bodies, progress)
	}
	change := o.changes()[r.Command]
	if change == nil {
		return nil, fmt.Errorf("the running gateway does not know %q; use its own version of zmqdr", r.Command)
	}
	log := o.Log.With("command", r.Command, "name", r.Name, "by", r.By)
	log.Info("an operator's command began")
	outcome, err := change(ctx, r, progress)
	if err != nil {
		log.Warn("an operator's command failed", "error", err)
		return nil, err
	}
	outcome.Command, outcome.Name = r.Command, r.Name
	log.Info("an operator's command ended", "summary", outcome.Summary)
	return outcome, nil
}
