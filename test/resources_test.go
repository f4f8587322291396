package test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/zmqdr/zmqdr/test/rig"
)

func TestMoreSilentSocketsThanTheOpenFileLimit(t *testing.T) {
	t.Parallel()
	limited := filepath.Join(t.TempDir(), "zmqdr")
	rig.Must(t, os.WriteFile(limited, fmt.Appendf(nil, "#!/bin/sh\nulimit -n 256\nexec %q \"$@\"\n", binary), 0o700))
	n := rig.NewNode(t, limited, "T1", rig.TargetRoutes).Start()
	h := connect(t, n).output("EVENTS")
	for _, address := range []string{n.Address, n.HTTP} {
		for range 400 {
			conn, err := net.Dial("tcp", address)
			rig.Must(t, err)
			defer conn.Close()
		}
	}
	// This much makes the store open new files.
	h.put(slices.Repeat([]string{noise(1 << 20)}, 40)...)
	status, _ := n.Fetch("/readyz")
	same(t, "a new application, the probe and a command", []int{len(takeAll(t, n, "EVENTS")), status, n.Depth("EVENTS")}, []int{40, 200, 0})
}
