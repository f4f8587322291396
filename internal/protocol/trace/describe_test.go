package trace

import (
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/protocol/capture"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

func TestNeitherATraceNorARecordingHoldsAPassword(t *testing.T) {
	id := &wire.UserID{}
	copy(id.Password[:], "hunter2")
	for kind, login := range map[wire.Type]field.Record{wire.TypeUserID: id, wire.TypeCredentials: wire.NewCredentials("me", "hunter2", wire.Level)} {
		s := wire.Segment{Header: wire.Header{Type: kind, Flags: wire.FlagWhole}, Body: field.Append(nil, field.Format{}, login)}
		var recorder capture.Recorder
		recorder.Tap(nil, true, s)
		for _, shown := range []string{describe(s, true), string(recorder.Capture().Connections[0][0].Raw)} {
			if !strings.Contains(shown, kind.String()) || strings.Contains(shown, "hunter2") {
				t.Errorf("%s is shown as %q", kind, shown)
			}
		}
	}
}
