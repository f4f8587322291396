package move

import (
	"context"
	"fmt"
	"slices"

	"github.com/zmqdr/zmqdr/gateway"

	"github.com/zmqdr/zmqdr/internal/ops/command"
)

// Resolve acts only on the batch that the operator was shown.
func (o *Mover) Resolve(ctx context.Context, r command.Request, _ command.Progress) (outcome command.Outcome, err error) {
	if b := o.view.Branch(r.Name); b != nil {
		return o.resolveBranch(b, r)
	} else if r.Forget && slices.Contains(o.store.AwaitsPrepared(), r.Name) {
		return command.Summary(0, "the branches that store %s still held are given up", r.Name), o.store.ExpectPrepared(r.Name, false)
	} else if r.Forget {
		return outcome, fmt.Errorf("there is no branch %q to forget; zmqdr disp lists their ids", r.Name)
	}
	c, err := o.view.Channel(r.Name)
	if err != nil {
		return outcome, err
	}
	err = o.move(ctx, func() error {
		defer c.Pause()()
		s, err := o.view.Stake(r.Name)
		if err != nil {
			return err
		}
		switch n := len(s.Messages); {
		case !s.Since.Equal(r.Batch):
			return fmt.Errorf("what is in doubt on %s has changed since it was shown; run resolve again", r.Name)
		case s.MissingMarker != "":
			outcome = command.Summary(0, "the missing marker is forgotten, and %s will be sent", command.Counted(c.Queue.Depth(), "queued message"))
		case r.Commit:
			outcome = command.Summary(n, "%s taken as delivered, and deleted", command.Counted(n, "message"))
		default:
			outcome = command.Summary(n, "%s taken as not delivered, and queued again", command.Counted(n, "message"))
		}
		if err := c.Resolve(r.Commit); err != nil {
			return err
		}
		for _, m := range s.Messages {
			o.audit.Info("message", "by", r.By, "command", r.Command, "from", r.Name, "msg_id", m.MsgID, "queue", m.Queue, "to", map[bool]string{false: r.Name}[r.Commit])
		}
		return nil
	})
	return outcome, err
}

func (o *Mover) resolveBranch(b *gateway.Branch, r command.Request) (command.Outcome, error) {
	if r.Forget {
		return command.Summary(0, "branch %s is forgotten", b.ID), o.view.Gateway.ForgetBranch(b.ID)
	}
	verb := "backed out"
	if r.Commit {
		verb = "committed"
	}
	return command.Summary(b.Messages, "branch %s is %s, with %s", b.ID, verb, command.Counted(b.Messages, "message")), o.view.Gateway.ResolveBranch(b.ID, r.Commit)
}
