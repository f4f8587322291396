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

// Do carries out a command, and logs it if it changes anything.
func (o *Operator) Do(ctx context.Context, r command.Request, progress command.Progress) (any, error) {
	if other, r := o.forAdopted(r); other != nil {
		return other.Do(ctx, r, progress)
	}
	r.Command = r.Verb()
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
	log := o.Log.With("command", r.Command, "name", r.Name)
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
