package move

import (
	"context"
	"fmt"

	"github.com/zmqdr/zmqdr/internal/ops/command"
)

// Resolve acts only on the batch that the operator was shown.
func (o *Mover) Resolve(ctx context.Context, r command.Request, _ command.Progress) (outcome command.Outcome, err error) {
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
		return c.Resolve(r.Commit)
	})
	return outcome, err
}
