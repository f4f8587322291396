package ping

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/zmqdr/zmqdr/gateway"
	mqdriver "github.com/zmqdr/zmqdr/internal/channel/driver/mq"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// source reports all that is still to do at an intake's source, and returns the first failure.
// Another reader is none: it is the sender before a cut-over, and a gateway after.
func (p *Ping) source(ctx context.Context) error {
	conn, err := p.connect(ctx)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, conn.Cut)()
	defer conn.Close()
	def := p.File.Intakes[p.Name]
	found, syncErr := gateway.TrySource(conn.(*mqdriver.Conn).Conn, def)
	step := fmt.Sprintf("open %s for exclusive input", def.Source())
	switch {
	case found.Problem == nil:
		p.Report(fmt.Sprintf("%s, and leave what it holds: %d", step, found.Depth), nil)
	case mq.ReasonOf(found.Problem) == mq.ObjectInUse:
		p.Report(step, Caution{found.Problem})
		found.Problem = nil
	default:
		p.Report(step, found.Problem)
	}
	for _, warning := range found.Warnings {
		p.Report("inquire on "+def.Source(), Caution{errors.New(warning)})
	}
	p.Report(fmt.Sprintf("put to %s, get from it and back out", def.Channel.SyncQueue), syncErr)
	if def.TransmissionQueue != "" {
		p.Report("see that the sender is stopped", Caution{errors.New("a client cannot tell, since an idle sender does not have its queue open; " +
			"its DISPLAY CHSTATUS must show STATUS(STOPPED) and INDOUBT(NO)")})
	}
	return cmp.Or(found.Problem, syncErr)
}
