package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/test/rig"
)

func TestAnImportedClusterSpreadsByItsWeights(t *testing.T) {
	t.Parallel()
	targets, addresses := rig.Targets(t, binary, 3)
	args := []string{"import", "--svrconn", rig.Channel}
	for i, address := range addresses {
		path := filepath.Join(t.TempDir(), "member.mqsc")
		rig.Must(t, os.WriteFile(path, fmt.Appendf(nil, "* Queue manager name: T%d\nDEFINE CHANNEL(TO.M%[1]d) CHLTYPE(CLUSRCVR) CLUSTER(C) CONNAME('%s)') CLWLWGHT(%d)\n"+
			"DEFINE QLOCAL(EVENTS) CLUSTER(C) DEFBIND(NOTFIXED)", i+1, strings.Replace(address, ":", "(", 1), []int{10, 30, 60}[i]), 0o600))
		args = append(args, path)
	}
	gateway := node(t, "GW", targets[0].Run(args...)).Start().AwaitRunning()
	events := connect(t, gateway).output("EVENTS")
	for range 200 {
		events.put("event")
		gateway.AwaitDrained() // depth counts in a choice too
	}
	same(t, "messages on each", []int{targets[0].Depth("EVENTS"), targets[1].Depth("EVENTS"), targets[2].Depth("EVENTS")}, []int{20, 60, 120})
}
