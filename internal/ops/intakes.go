package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/ops/command"
)

// takenQuery is the command by which stop --wait asks a store what is left of an intake's work.
const takenQuery = "taken"

func (o *Operator) intake(name string) (_ gateway.Intake, found bool) {
	all := o.Gateway.Intakes()
	i := slices.IndexFunc(all, func(in gateway.Intake) bool { return in.Name == name })
	if i < 0 {
		return gateway.Intake{}, false
	}
	return all[i], true
}

func (o *Operator) stopOrStartIntake(ctx context.Context, r command.Request, progress command.Progress) (command.Outcome, error) {
	if err := o.Gateway.SetIntakeStopped(r.Name, r.Command == "stop"); err != nil {
		return command.Outcome{}, err
	}
	where := "on this gateway"
	if o.isPooled() {
		where = "in the whole pool"
	}
	switch {
	case r.Command == "start":
		return command.Summary(0, "intake %s is no longer stopped %s; zmqdr disp shows whether it drains", r.Name, where), nil
	case !r.Wait:
		return command.Summary(0, "intake %s stops %s, after its batch; before you start its sender, repeat this with --wait", r.Name, where), nil
	}
	query := command.Request{Command: takenQuery, Name: r.Name}
	if err := await(ctx, r.Timeout, progress, func() (string, error) { return o.leftAnywhere(ctx, query), nil }); err != nil {
		return command.Outcome{}, fmt.Errorf("%w; do not start its sender yet", err)
	}
	return command.Summary(0, "intake %s is stopped %s, has no doubt, and nothing that it took is still on its way; any dead letters stay", r.Name, where), nil
}

// leftOfIntake says why this store could still send something that came from an intake's source.
func (o *Operator) leftOfIntake(name string) string {
	in, found := o.intake(name)
	switch {
	case !found:
		return o.leftWithoutIntake(name)
	case in.InDoubt > 0:
		return fmt.Sprintf("%s has %s in doubt, which its source must be up to settle", name, command.Counted(in.InDoubt, "message"))
	case in.State != gateway.IntakeStopped:
		return fmt.Sprintf("%s is %s", name, in.State)
	case in.Left > 0:
		return fmt.Sprintf("up to %s that %s took may be on transmission queues, which zmqdr disp shows", command.Counted(in.Left, "message"), name)
	}
	return ""
}

// leftWithoutIntake is for a member whose routing file lacks the intake. It may have had it, and
// does not know until when, so every message counts.
func (o *Operator) leftWithoutIntake(name string) string {
	for _, c := range o.Channels.All() {
		if depth := c.Queue.Depth(); depth > 0 {
			return fmt.Sprintf("its routing file lacks %s, and %s holds %s", name, c.Name(), command.Counted(depth, "message"))
		}
	}
	return ""
}
