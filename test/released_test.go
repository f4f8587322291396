package test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

// The migration begins by making the witness, and takes a few tens of milliseconds.
func TestMigrationSurvivesAKill(t *testing.T) {
	t.Parallel()
	formats := map[bool]int{}
	for delay := range 16 {
		dir, gateway := t.TempDir(), node(t, "GW", withLocalQueue)
		rig.Must(t, exec.Command("tar", "-xzf", "testdata/store-1.tar.gz", "-C", dir).Run())
		gateway.DataDir = filepath.Join(dir, "gateway")
		before := gateway.Run("verify")
		gateway.Launch()
		for _, err := os.Stat(filepath.Join(gateway.DataDir, "witness")); err != nil && !gateway.Ended(); {
			_, err = os.Stat(filepath.Join(gateway.DataDir, "witness"))
		}
		time.Sleep(time.Duration(delay*delay) * 300 * time.Microsecond)
		gateway.Kill()
		manifest, _ := os.ReadFile(filepath.Join(gateway.DataDir, "store.json"))
		formats[strings.Contains(string(manifest), `"format": 2`)]++
		same(t, "after the kill", gateway.Run("verify"), before)
		gateway.Start().Stop()
		same(t, "after the next start", gateway.Run("verify"), before)
	}
	t.Logf("%d kills left format 1, and %d format 2", formats[false], formats[true])
}

func TestADamagedStoreIsRefusedVerifiedAndSalvaged(t *testing.T) {
	t.Parallel()
	gateway, targets := gatewayTo(t, 1, &rig.Routes{})
	gateway.Run("stop", "X1")
	contains(t, fails(t, gateway, "verify"), "stop that gateway first")
	for _, bodies := range [][]string{{noise(5000), noise(5000)}, {noise(200_000)}} {
		connect(t, gateway).output("RQ").put(bodies...)
		gateway.Stop()
		gateway.Start()
	}
	gateway.Stop()
	contains(t, gateway.Run("verify"), "3 whole, 0 unreadable")
	rig.Must(t, os.Remove(filepath.Join(gateway.DataDir, "badger", "000001.vlog")))
	same(t, "the status of serve", gateway.Launch().Wait(t), 1)
	contains(t, gateway.Output(), "badger/000001.vlog is missing, so 2 of the messages cannot be read", "zmqdr verify", "zmqdr salvage")
	contains(t, fails(t, gateway, "verify"), "1 whole, 2 unreadable")
	newDir := filepath.Join(t.TempDir(), "new")
	contains(t, gateway.Run("salvage", newDir), "1 copied, 2 unreadable", "X1 2", "000001.vlog is missing")
	gateway.DataDir = newDir
	gateway.Start().Run("start", "X1")
	same(t, "delivered", len(delivered(t, gateway, targets...)[0]), 1)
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
