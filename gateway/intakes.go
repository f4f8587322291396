package gateway

import (
	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/intake"
	"github.com/zmqdr/zmqdr/internal/marker"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
)

type (
	// Intake is an intake as this gateway sees it.
	Intake = intake.Status
	// IntakeState is what it is doing.
	IntakeState = intake.State
	// SourceFindings are what a look at its source has shown.
	SourceFindings = intake.Findings
)

// The values of [IntakeState].
const (
	IntakeStarting       = intake.Starting
	IntakeDraining       = intake.Draining
	IntakeWaitingForRoom = intake.WaitingForRoom
	IntakeStandingBy     = intake.StandingBy
	IntakeRetrying       = intake.Retrying
	IntakeResolving      = intake.Resolving
	IntakeStopped        = intake.Stopped
)

// Intakes lists them by name.
func (g *Gateway) Intakes() []Intake { return g.intakes.Statuses() }

// SetIntakeStopped stops or starts an intake for the whole pool, also across restarts. It does not
// wait: each gateway's [Intake] shows when that has followed.
func (g *Gateway) SetIntakeStopped(name string, stopped bool) error {
	return intake.SetStopped(g.site, name, stopped)
}

// TrySource says what a running intake would of its source and of its sync queue. It needs no
// gateway, takes no message and leaves no marker.
func TrySource(conn *client.Conn, def *conf.Intake) (source SourceFindings, syncQueue error) {
	queue, source := intake.Open(conn, def)
	if queue != nil {
		source.Problem = queue.Close(0)
	}
	syncQueue = conn.WithSyncQueue(def.Channel.SyncQueue, func(q marker.Queue) error {
		id := mq.RandomID()
		if err := q.Put(id, "zmqdr ping"); err != nil {
			return err
		}
		if err := marker.ExpectAbsent(q, mq.RandomID()); err != nil {
			conn.Leave() // so that nothing can commit the put
			return err
		}
		return q.Backout()
	})
	return source, intake.ExplainSync(def, syncQueue)
}
