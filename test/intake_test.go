package test

import (
	"testing"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/test/rig"
)

func TestIBMsMessagesPassThroughAnIntake(t *testing.T) {
	needsJava(t)
	source := node(t, "QM0", rig.SourceRoutes).Start()
	gateway, targets := gatewayTo(t, 1, &rig.Routes{Channel: "context: keep", Rest: rig.Intake(source.Address)})
	launch(t, rig.Usual, "Intake.transmits", at(source), "target="+targets[0].Address).passes()
	same(t, "the dead letters", takeAll(t, gateway, mq.DeadLetterQueue), nil)
	same(t, "the depth of the source", source.Depth(rig.SourceQueue), 0)
}
