package ops

import (
	"cmp"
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

func (o *Operator) stopOrStart(ctx context.Context, r command.Request, progress command.Progress) (command.Outcome, error) {
	if _, isIntake := o.intake(r.Name); isIntake {
		return o.stopOrStartIntake(ctx, r, progress)
	}
	c, err := o.view.Channel(r.Name)
	if err != nil && len(o.Gateway.Intakes()) > 0 {
		d := o.view.Snapshot()
		err = command.Unknown("transmission queue or intake", r.Name, (&display.Snapshot{Xmitqs: d.Xmitqs, Intakes: d.Intakes}).Names())
	}
	if err == nil && r.Wait {
		err = fmt.Errorf("--wait is for an intake; to let channel %s finish its work first, use zmqdr suspend %[1]s --wait", r.Name)
	}
	if err == nil {
		err = o.Channels.SetStopped(c, r.Command == "stop")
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
		err = o.Channels.SetSuspended(c, r.Command == "suspend")
	}
	if err == nil && r.Wait {
		query := command.Request{Command: holdingQuery, Name: r.Name}
		err = await(ctx, r.Timeout, progress, func() (string, error) { return o.leftAnywhere(ctx, query), nil })
	}
	switch {
	case err != nil:
		return command.Outcome{}, err
	case r.Command == "resume":
		return command.Summary(c.Queue.Depth(), "%s takes new handles again", r.Name), nil
	}
	left := o.holding(r.Name)
	switch {
	case o.isPooled() && !r.Wait:
		return command.Summary(c.Queue.Depth(), "%s is suspended; on this member %s; --wait covers the whole pool", r.Name, cmp.Or(left, "it is empty and unbound")), nil
	case left != "":
		return command.Summary(c.Queue.Depth(), "%s is suspended; %s", r.Name, left), nil
	}
	return command.Summary(0, "%s is suspended, empty and unbound", r.Name), nil
}

// holdingQuery is the command by which suspend --wait asks a store what it still holds.
const holdingQuery = "holding"

func (o *Operator) holdingOnceSuspended(name string) string {
	if c := o.Channels.Get(name); c != nil && !c.Suspended() {
		return name + " has been resumed"
	}
	return o.holding(name)
}

// holding says what keeps a transmission queue from being empty and unbound in this store, with
// what was taken over under its name.
func (o *Operator) holding(name string) string {
	var left []string
	for _, c := range o.Channels.All() {
		if !goesBy(c.Name(), name) {
			continue
		}
		if what := o.holdingOn(c); what != "" {
			left = append(left, what)
		}
	}
	return strings.Join(left, "; ")
}

func (o *Operator) holdingOn(c *channel.Channel) string {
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

// rebind takes a transmission queue, or a routed queue that yields to home.
func (o *Operator) rebind(_ context.Context, r command.Request, _ command.Progress) (command.Outcome, error) {
	const inOrder = ", each at its first put with nothing queued before it"
	table := o.Gateway.Table()
	if q := table.Resolve(r.Name, "").Remote; q != nil && !o.Gateway.Active(q) {
		recalled := o.Gateway.Recall(q, "")
		return command.Summary(recalled, "%s on %s will go home"+inOrder, command.Counted(recalled, "handle"), r.Name), nil
	}
	c, err := o.view.Channel(r.Name)
	if err != nil {
		return command.Outcome{}, err
	}
	recalled := 0
	for _, q := range table.Queues() {
		recalled += o.Gateway.Recall(q, r.Name)
	}
	open, _ := c.Queue.Bindings()
	for _, b := range open {
		b.Loosen()
	}
	outcome := command.Summary(max(len(open), recalled), "%s on %s will choose again"+inOrder, command.Counted(len(open), "bound handle"), r.Name)
	if recalled > 0 {
		outcome.Summary += "; " + command.Counted(recalled, "handle") + " will go home"
	}
	return outcome, nil
}
