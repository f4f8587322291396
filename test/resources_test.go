package test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/internal/rig"
)

// resources are what a gateway could leak. The files of its store are left out, unless they have been deleted.
type resources struct{ goroutines, descriptors int }

func resourcesOf(n *rig.Node) (r resources) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", n.Cmd.Process.Pid))
	for _, path := range paths {
		if to, _ := os.Readlink(path); !strings.HasPrefix(to, n.DataDir) || strings.HasSuffix(to, "(deleted)") {
			r.descriptors++
		}
	}
	_, metrics := n.Fetch("/metrics")
	_, line, _ := strings.Cut(metrics, "\ngo_goroutines ")
	_, err := fmt.Sscan(line, &r.goroutines)
	rig.Must(n.T, err)
	return r
}

func (r resources) within(other resources) bool {
	const ofAsking = 2 // the request for the metrics has goroutines that come and go
	return r.goroutines <= other.goroutines+ofAsking && r.descriptors <= other.descriptors
}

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
