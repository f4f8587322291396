package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/ops/display"
)

func (o *Operator) reset(_ context.Context, r command.Request, _ command.Progress) (command.Outcome, error) {
	table, count := o.Gateway.Table(), 0
	for _, q := range table.Queues() {
		if r.All || q.Name == r.Name {
			q.Reset()
			count++
		}
	}
	if count == 0 && !r.All {
		return command.Outcome{}, command.Unknown("routed or remote queue", r.Name, display.QueueNames(table))
	}
	return command.Summary(count, "the use counts of %s are reset", command.Counted(count, "queue")), nil
}

func (o *Operator) stopOrStart(_ context.Context, r command.Request, _ command.Progress) (command.Outcome, error) {
	c, err := o.view.Channel(r.Name)
	if err == nil {
		err = c.SetStopped(r.Command == "stop")
	}
	if err != nil {
		return command.Outcome{}, err
	}
	depth := c.Queue.Depth()
	outcome := command.Summary(depth, "channel %s is %s, with %s queued", r.Name, c.Status().State, command.Counted(depth, "message"))
	if n := c.InDoubt(); n > 0 {
		outcome.Summary += fmt.Sprintf(", %d of them in doubt", n)
	}
	return outcome, nil
}

func (o *Operator) suspendOrResume(ctx context.Context, r command.Request, progress command.Progress) (command.Outcome, error) {
	c, err := o.view.Channel(r.Name)
	if err == nil {
		err = c.SetSuspended(r.Command == "suspend")
	}
	if err == nil && r.Wait {
		err = await(ctx, r.Timeout, progress, func() (string, error) { return o.holding(c), nil })
	}
	switch {
	case err != nil:
		return command.Outcome{}, err
	case r.Command == "resume":
		return command.Summary(c.Queue.Depth(), "%s takes new handles again", r.Name), nil
	}
	if left := o.holding(c); left != "" {
		return command.Summary(c.Queue.Depth(), "%s is suspended; %s", r.Name, left), nil
	}
	return command.Summary(0, "%s is suspended, empty and unbound", r.Name), nil
}

// holding says what keeps a transmission queue from being empty and unbound.
func (o *Operator) holding(c *channel.Channel) string {
	const shown = 10
	open, _ := c.Queue.Bindings() // before the depth, since a binding that has closed can put no more
	depth := c.Queue.Depth()
	if depth == 0 && len(open) == 0 {
		return ""
	}
	var holders []string
	for _, a := range o.Gateway.Applications() {
		if len(holders) < shown && slices.ContainsFunc(a.Handles, func(h gateway.Handle) bool { return h.Xmitq == c.Name() }) {
			holders = append(holders, fmt.Sprintf("%s at %s", a.Name, a.Address))
		}
	}
	left := fmt.Sprintf("%s holds %s and %s", c.Name(), command.Counted(depth, "message"), command.Counted(len(open), "bound handle"))
	if len(holders) > 0 {
		left += " of " + strings.Join(holders, ", ")
	}
	return left
}

func (o *Operator) rebind(_ context.Context, r command.Request, _ command.Progress) (command.Outcome, error) {
	c, err := o.view.Channel(r.Name)
	if err != nil {
		return command.Outcome{}, err
	}
	open, _ := c.Queue.Bindings()
	for _, b := range open {
		b.Loosen()
	}
	return command.Summary(len(open), "%s on %s will choose again, each at its first put with nothing queued before it", command.Counted(len(open), "handle"), r.Name), nil
}
