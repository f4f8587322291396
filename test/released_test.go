package test

import (
	"flag"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/rig"
)

var release = flag.String("release", "", "write testdata/store-NAME.tar.gz with this version; never replace one")

var releasedBacklog = append(numbered("swept ", 100), strings.Repeat("paged ", 10_000), strings.Repeat("blob ", 100_000))

// Each archive is a gateway that was killed with messages in every place that one can be, and its target.
func TestReleasedStoresOpenAndDrain(t *testing.T) {
	t.Parallel()
	if *release != "" {
		writeReleasedStore(t, filepath.Join("testdata", "store-"+*release+".tar.gz"))
	}
	archives, _ := filepath.Glob("testdata/store-*.tar.gz")
	same(t, "there are archives", len(archives) > 0, true)
	for _, archive := range archives {
		dir, target := t.TempDir(), node(t, "T1", rig.TargetRoutes)
		rig.Must(t, exec.Command("tar", "-xzf", archive, "-C", dir).Run())
		gateway := node(t, "GW", rig.Routes{Addresses: []string{target.Address}, Rest: withLocalQueue})
		gateway.DataDir, target.DataDir = filepath.Join(dir, "gateway"), filepath.Join(dir, "target")
		target.Start()
		x := gateway.Start().Xmitq("X1")
		same(t, "as it was left", []any{x.ChannelState, x.Suspended, x.InDoubt}, []any{"stopped", true, 1})
		same(t, "the local queue", takeAll(t, gateway, "OTHER"), []string{"local"})
		contains(t, gateway.Run("browse", mq.DeadLetterQueue), "2030", "too large")
		gateway.Run("start", "X1")
		same(t, "delivered", delivered(t, gateway, target)[0], append(append([]string{"doubt", "behind"}, releasedBacklog...), "only in the log"))
	}
}

func writeReleasedStore(t *testing.T, archive string) {
	dir, target := t.TempDir(), node(t, "T1", "local_queues: {EVENTS: {max_message_size: 8}, SYNC: }")
	proxy := rig.NewProxy(t, target.Address)
	gateway := node(t, "GW", rig.Routes{Addresses: []string{proxy.Address}, Rest: withLocalQueue})
	gateway.DataDir, target.DataDir = filepath.Join(dir, "gateway"), filepath.Join(dir, "target")
	target.Start()
	a := connect(t, gateway.Start())
	a.put1("RQ", "too large")
	gateway.AwaitDrained()
	doubtful(t, gateway, proxy, true)
	a.output("RQ").put(releasedBacklog...)
	a.output("OTHER").put("local")
	gateway.Run("stop", "X1")
	gateway.Stop()
	connect(t, gateway.Start()).put1("RQ", "only in the log")
	gateway.Run("suspend", "X1")
	gateway.Kill()
	target.Stop()
	rig.Must(t, exec.Command("tar", "-czf", archive, "--sparse", "--owner=0", "--group=0", "--exclude=reserve", "--exclude=lock", "--exclude=LOCK", "--exclude=control.sock", "-C", dir, ".").Run())
}
