package test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/plant"
	"github.com/zmqdr/zmqdr/test/rig"
)

func newVolume(t *testing.T, size string) rig.Volume {
	t.Helper()
	t.Parallel()
	return rig.NewVolume(t, size)
}

func noise(size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(rand.Int()), byte(rand.Int()), byte(rand.Int())}).Read(b)
	return string(b)
}

// lostInAPowerCut puts enough to pass through the log, the sweeper and the blobs, and counts what a power cut then takes.
func lostInAPowerCut(t *testing.T, v rig.Volume, built string) (lost int) {
	n := rig.NewNode(t, built, "T1", rig.TargetRoutes)
	n.DataDir = filepath.Join(v.Dir, "data")
	n.Start().Stop()
	syscall.Sync()
	a := connect(t, n.Start())
	h, sent := a.output("EVENTS"), map[string]bool{}
	for i := range 4000 {
		size := 5000
		if i%500 == 0 {
			size = 300_000
		}
		body := fmt.Sprint(i, noise(size))
		sent[body] = true
		h.put(body)
	}
	n.Kill()
	n.DataDir = filepath.Join(v.AfterPowerCut(t).Dir, "data")
	n.Flags = []string{"--skip-damaged-log"}
	if built == binary {
		n.Flags = nil
	}
	for _, body := range takeAll(t, n.Start(), "EVENTS") {
		same(t, "a message that was put, once", sent[body], true)
		delete(sent, body)
	}
	return len(sent)
}

func TestPowerCut(t *testing.T) {
	slow(t)
	same(t, "lost", lostInAPowerCut(t, newVolume(t, "400M"), binary), 0)
}

func TestPowerCutCatchesAMissingSync(t *testing.T) {
	slow(t)
	lost := lostInAPowerCut(t, newVolume(t, "400M"), rig.WithBug(t, plant.MissingSync))
	same(t, "losses were found", lost > 0, true)
}

func fill(t *testing.T, path string) {
	f, err := os.Create(path)
	rig.Must(t, err)
	defer f.Close()
	for err == nil {
		_, err = f.Write(make([]byte, 64<<10))
	}
	same(t, "the disk is full", errors.Is(err, syscall.ENOSPC), true)
}

func TestFullDisk(t *testing.T) {
	v := newVolume(t, "260M")
	targets, addresses := rig.Targets(t, binary, 1)
	gateway := node(t, "GW", rig.Routes{Addresses: addresses})
	gateway.DataDir = filepath.Join(v.Dir, "data")
	gateway.Start().Run("stop", "X1")
	h, sent, err := connect(t, gateway).output("RQ"), 0, error(nil)
	for ; err == nil; sent++ {
		err = h.try(mq.NewDescriptor(), 0, noise(100_000))
	}
	refused(t, err, mq.QSpaceNotAvailable)
	status, _ := gateway.Fetch("/readyz")
	same(t, "readiness", status, 503)

	gateway.Kill()
	fill(t, filepath.Join(v.Dir, "another's"))
	gateway.Start().Run("start", "X1")
	gateway.AwaitDrained()
	same(t, "delivered", targets[0].Depth("EVENTS"), sent-1)
	h = connect(t, gateway).output("RQ")
	rig.Await(t, "puts to resume by themselves", func() bool { return h.try(mq.NewDescriptor(), 0, "again") == nil })
}

// A file system that is shut down fails every write and sync, as a dying disk does.
func TestFailedSyncIsNeverAcknowledged(t *testing.T) {
	slow(t)
	v := newVolume(t, "200M")
	n := node(t, "T1", rig.TargetRoutes)
	n.DataDir = filepath.Join(v.Dir, "data")
	h := connect(t, n.Start()).output("EVENTS")
	h.put("before")
	dir, err := os.Open(v.Dir)
	rig.Must(t, err)
	defer dir.Close()
	const shutDown, withoutFlush = 0x8004587D, 2
	rig.Must(t, unix.IoctlSetPointerInt(int(dir.Fd()), shutDown, withoutFlush))
	same(t, "the put was acknowledged", h.try(mq.NewDescriptor(), 0, "after") == nil, false)
	same(t, "exit status", n.Wait(t), 1)
	n.DataDir = filepath.Join(v.AfterPowerCut(t).Dir, "data")
	same(t, "the first message", takeAll(t, n.Start(), "EVENTS")[0], "before")
}

func TestDiskUseFallsAfterADrain(t *testing.T) {
	slow(t)
	t.Parallel()
	gateway, _ := gatewayTo(t, 1, &rig.Routes{})
	gateway.Run("stop", "X1")
	used := func() (mebibytes int) {
		out, _ := exec.Command("du", "-sm", gateway.DataDir).Output() // a file may vanish meanwhile
		_, err := fmt.Sscan(strings.TrimSpace(string(out)), &mebibytes)
		rig.Must(t, err)
		return mebibytes
	}
	h, body := connect(t, gateway).output("RQ"), noise(1<<20)
	for range 200 {
		h.put(body)
	}
	same(t, "the backlog is on disk", used() > 200, true)
	gateway.Run("start", "X1")
	gateway.AwaitDrained()
	rig.Await(t, "disk use to fall below 128 MiB, with the reserve", func() bool { return used() < 128 })
}

func TestSpaceComesBackInStepWithDeliveryOnAFullDisk(t *testing.T) {
	slow(t)
	v := newVolume(t, "300M")
	targets, addresses := rig.Targets(t, binary, 3)
	gateway := node(t, "GW", rig.Routes{Addresses: addresses, Queue: "bind: put"})
	gateway.DataDir = filepath.Join(v.Dir, "data")
	gateway.Start()
	for _, name := range []string{"X1", "X2", "X3"} {
		gateway.Run("stop", name)
	}
	h, body, sent := connect(t, gateway).output("RQ"), noise(20_000), 0
	fillUp := func() (added int) {
		rig.Await(t, "puts to be accepted", func() bool { return h.try(mq.NewDescriptor(), 0, body) == nil })
		for added = 1; h.try(mq.NewDescriptor(), 0, body) == nil; {
			added++
		}
		sent += added
		return added
	}
	full := fillUp()
	gateway.Run("start", "X1")
	rig.Await(t, "a third to be delivered", func() bool { return gateway.Xmitq("X1").Depth == 0 })
	gateway.Run("stop", "X1")
	for sent < full+full/5 {
		fillUp()
	}
	contains(t, gateway.Run("swing", "X2", "--to", "X3"), "moved")
	gateway.Kill()
	gateway.Start().Run("start", "X1")
	gateway.Run("start", "X3")
	gateway.AwaitDrained()
	same(t, "delivered", targets[0].Depth("EVENTS")+targets[2].Depth("EVENTS"), sent)
}
