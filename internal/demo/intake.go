package demo

import (
	"fmt"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/xqh"
	"github.com/zmqdr/zmqdr/internal/ops/display"
)

// playIntake has another gateway stand in for a queue manager whose application cannot connect as a
// client. Its local queue is given the messages that a transmission queue would hold.
func (d *demo) playIntake(step int) error {
	fmt.Fprintf(d.Out, "== %d. %d messages wait on QM0's transmission queue, whose sender is stopped. Add an intake to route them.\n", step, perStep)
	fmt.Fprintln(d.Out, "QM0 is another gateway, and TO.LNX only a local queue of it, which disp points out.")
	fmt.Fprintln(d.Out, "One application put them all, so they take one route, in order.")
	if err := d.source.write("local_queues:\n  TO.LNX:\n  ZMQDR.SYNC:\n"); err != nil {
		return err
	}
	if err := d.source.start(d.ctx); err != nil {
		return err
	}
	if err := d.put(d.source, "TO.LNX", inTransit); err != nil {
		return err
	}
	intakes := fmt.Sprintf(`
intakes:
  FROM.QM0:
    channel: {svrconn: APP.SVRCONN, conname: %q}
    transmission_queue: TO.LNX
    destinations: {EVENTS: RQB1}
`, d.source.Listen)
	if err := d.gateway.write(d.routes(len(d.targets)) + intakes); err != nil {
		return err
	}
	_, err := d.await("the intake to drain its source", func(shown *display.Snapshot) bool {
		return len(shown.Intakes) == 1 && shown.Intakes[0].Taken == perStep && shown.Intakes[0].SourceDepth == 0
	})
	if err != nil {
		return err
	}
	return d.show([]bool{true, true, true})
}

// inTransit is a message as z/OS would put it on a transmission queue.
func inTransit(body []byte) (mq.Descriptor, []byte) {
	d := mq.NewDescriptor()
	d.MsgID, d.Persistence, d.Priority = mq.RandomID(), mq.Persistent, 0
	return xqh.ZOS.Wrap(d, body, xqh.Destination{Queue: "EVENTS", QMgr: "LNXMGR1"})
}
