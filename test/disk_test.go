package test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/internal/rig"
)

// volume is a small ext4 file system in an image file.
type volume struct{ image, dir string }

func mount(t *testing.T, image string) volume {
	t.Helper()
	v := volume{image, t.TempDir()}
	if out, err := exec.Command("mount", "-o", "loop", image, v.dir).CombinedOutput(); err != nil {
		t.Skipf("this needs root and loop devices: %s", out)
	}
	t.Cleanup(func() { _ = exec.Command("umount", v.dir).Run() })
	return v
}

func newVolume(t *testing.T, size string) volume {
	t.Helper()
	t.Parallel()
	if os.Geteuid() != 0 || !rig.Have("mkfs.ext4", "e2fsck") {
		t.Skip("this needs root and e2fsprogs")
	}
	image := filepath.Join(t.TempDir(), "image")
	rig.Must(t, exec.Command("mkfs.ext4", "-q", "-m0", "-b4096", "-E", "lazy_itable_init=0,lazy_journal_init=0", image, size).Run())
	return mount(t, image)
}

// afterPowerCut is what has reached the device. The copy leaves out all that is only in the file system's cache.
func (v volume) afterPowerCut(t *testing.T) volume {
	t.Helper()
	image := filepath.Join(t.TempDir(), "image")
	rig.Must(t, exec.Command("cp", "--sparse=always", v.image, image).Run())
	_ = exec.Command("e2fsck", "-fy", image).Run() // its status tells that it mended something
	return mount(t, image)
}

func noise(size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(rand.Int()), byte(rand.Int()), byte(rand.Int())}).Read(b)
	return string(b)
}

// lostInAPowerCut puts enough to pass through the log, the sweeper and the blobs, and counts what a power cut then takes.
func lostInAPowerCut(t *testing.T, v volume, built string) (lost int) {
	n := rig.NewNode(t, built, "T1", rig.TargetRoutes)
	n.DataDir = filepath.Join(v.dir, "data")
	n.Start().Stop()
	syscall.Sync()
	a := connect(t, n.Start())
	h, sent := a.output("EVENTS"), map[string]bool{}
	for i := range 4000 {
		body := fmt.Sprint(i, noise(map[bool]int{false: 5000, true: 300_000}[i%500 == 0]))
		sent[body] = true
		h.put(body)
	}
	n.Kill()
	n.DataDir = filepath.Join(v.afterPowerCut(t).dir, "data")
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
	same(t, "lost", lostInAPowerCut(t, newVolume(t, "400M"), binary), 0)
}

func TestPowerCutCatchesAMissingSync(t *testing.T) {
	v := newVolume(t, "400M")
	built := withBug(t, "xmitq/internal/disk/disk_linux.go",
		`return f, err
}

// SyncData makes f's content durable without waiting for its timestamps.
func SyncData(f *os.File) error { return os.NewSyscallError("fdatasync", unix.Fdatasync(int(f.Fd()))) }`,
		"return os.OpenFile(f.Name(), os.O_WRONLY, 0) }\nfunc SyncData(*os.File) error { return nil }")
	same(t, "losses were found", lostInAPowerCut(t, v, built) > 0, true)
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
	gateway.DataDir = filepath.Join(v.dir, "data")
	gateway.Start().Run("stop", "X1")
	h, sent, err := connect(t, gateway).output("RQ"), 0, error(nil)
	for ; err == nil; sent++ {
		err = h.try(mq.NewDescriptor(), 0, noise(100_000))
	}
	refused(t, err, mq.QSpaceNotAvailable)
	status, _ := gateway.Fetch("/readyz")
	same(t, "readiness", status, 503)

	gateway.Kill()
	fill(t, filepath.Join(v.dir, "another's"))
	gateway.Start().Run("start", "X1")
	gateway.AwaitDrained()
	same(t, "delivered", targets[0].Depth("EVENTS"), sent-1)
	h = connect(t, gateway).output("RQ")
	rig.Await(t, "puts to resume by themselves", func() bool { return h.try(mq.NewDescriptor(), 0, "again") == nil })
}

// A file system that is shut down fails every write and sync, as a dying disk does.
func TestFailedSyncIsNeverAcknowledged(t *testing.T) {
	v := newVolume(t, "200M")
	n := node(t, "T1", rig.TargetRoutes)
	n.DataDir = filepath.Join(v.dir, "data")
	h := connect(t, n.Start()).output("EVENTS")
	h.put("before")
	dir, err := os.Open(v.dir)
	rig.Must(t, err)
	defer dir.Close()
	const shutDown, withoutFlush = 0x8004587D, 2
	rig.Must(t, unix.IoctlSetPointerInt(int(dir.Fd()), shutDown, withoutFlush))
	same(t, "the put was acknowledged", h.try(mq.NewDescriptor(), 0, "after") == nil, false)
	same(t, "exit status", n.Wait(t), 1)
	n.DataDir = filepath.Join(v.afterPowerCut(t).dir, "data")
	same(t, "the first message", takeAll(t, n.Start(), "EVENTS")[0], "before")
}

func TestDiskUseFallsAfterADrain(t *testing.T) {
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

var diskFills = flag.Int("fills", 2, "how often TestTortureOnAFillingDisk fills its volume")

// fillDisk keeps every target down until puts are refused. One then returns, and must get the whole backlog with no operator.
func (r *torture) fillDisk(killWhenFull bool) {
	for _, target := range r.targets {
		target.Kill()
	}
	rig.Await(r.t, "a full disk", func() bool {
		return r.gateway.Display().Store.FreeBytes < 80<<20 && r.gateway.Display().Store.Problem != ""
	})
	if killWhenFull {
		r.killGateway()
	}
	back, full := r.anyTarget(), time.Now()
	r.targets[back].Start()
	r.gateway.AwaitAll("the backlog to leave, but for batches in doubt", func(x display.Xmitq) bool {
		return x.OldestSeconds < time.Since(full).Seconds() || x.InDoubt > 0 && x.Depth-x.Uncommitted == x.InDoubt
	})
	r.awaitProgress()
	for i, target := range r.targets {
		if i != back {
			target.Start()
		}
	}
}

func TestTortureOnAFillingDisk(t *testing.T) {
	slow(t)
	v := newVolume(t, "600M")
	r := newTorture(t, binary, "swing_after: 50ms, swing_all: true")
	r.gateway.DataDir, r.moves = filepath.Join(v.dir, "data"), []move{{0, math.MaxInt}}
	r.lastID.Store(firstBulkyUnit)
	fills, others := 0, r.everyFault()
	verdict := r.run([]func(){func() {
		// The gateway lives through the last fill, so that what it leaks shows.
		if fills++; fills < *diskFills {
			others[r.random.IntN(len(others))]()
		}
		r.fillDisk(fills < *diskFills && fills%2 == 1)
	}}, *diskFills, 0)
	same(t, "clean, and there were swings", []bool{verdict.clean(), r.swings > 0}, []bool{true, true})
}

func TestSpaceComesBackInStepWithDeliveryOnAFullDisk(t *testing.T) {
	v := newVolume(t, "300M")
	targets, addresses := rig.Targets(t, binary, 3)
	gateway := node(t, "GW", rig.Routes{Addresses: addresses, Queue: "bind: put"})
	gateway.DataDir = filepath.Join(v.dir, "data")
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
