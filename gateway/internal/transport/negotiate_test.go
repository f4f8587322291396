package transport

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

func TestWhatAClientIsOffered(t *testing.T) {
	type offer struct {
		Level                            byte
		Transmission, Sharing, Heartbeat int32
	}
	proposed := offer{wire.Level, wire.MaxTransmission, 10, 30}
	oldHome := &Manner{Level: 10, Transmission: 4096}
	for name, c := range map[string]struct {
		terms terms
		want  offer
	}{
		"all that it asks":      {terms{sharing: 100}, proposed},
		"the file's limits":     {terms{sharing: 2, heartbeat: 60}, offer{wire.Level, wire.MaxTransmission, 2, 60}},
		"a plain password":      {terms{sharing: 100, needsPassword: true}, offer{wire.LevelPlainPassword, wire.MaxTransmission, 10, 30}},
		"a password within TLS": {terms{sharing: 100, needsPassword: true, secure: true}, proposed},
		"no more than home":     {terms{sharing: 100, home: oldHome}, offer{10, 4096, 0, 30}},
	} {
		id := wire.NewInitial()
		id.Level, id.MaxTransmission, id.Sharing, id.Heartbeat = proposed.Level, proposed.Transmission, proposed.Sharing, proposed.Heartbeat
		answer := c.terms.answer(id)
		if diff := cmp.Diff(c.want, offer{answer.Level, answer.MaxTransmission, answer.Sharing, answer.Heartbeat}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if again := c.terms.answer(answer); again.Objects() {
			t.Errorf("%s: the gateway objects to its own answer", name)
		}
	}
}
