package demo

import (
	"io"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/zmqdr/zmqdr/internal/ops/display"
)

// The demo runs whole gateways in this process, so it also shows that each of their goroutines has an owner.
func TestLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t)
	var out strings.Builder
	if err := Run(t.Context(), Options{Out: &out, Show: func(io.Writer, *display.Snapshot) {}}); err != nil {
		t.Fatal(err, out.String())
	}
}
