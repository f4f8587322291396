// Package rig runs real processes on loopback, for the tests and the benchmark.
package rig

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Patience bounds every wait. It is far above what any should take.
const Patience = 90 * time.Second

// T is the part of testing.TB that the rig needs.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
}

// Must ends the test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Await polls until done is true.
func Await(t T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", Patience, what)
		}
	}
}

// Build builds a main package into path.
func Build(path, pkg string, flags ...string) error {
	if out, err := exec.Command("go", append(append([]string{"build", "-o", path}, flags...), pkg)...).CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return nil
}

var (
	firstPort = rand.Int32N(20_000)
	portsUsed atomic.Int32
)

// FreeAddress is below the ports that the kernel hands out, so it stays free while its server is down.
func FreeAddress() string {
	for {
		if port := 10_000 + (firstPort+portsUsed.Add(1))%20_000; isFree(int(port)) {
			return fmt.Sprint("127.0.0.1:", port)
		}
	}
}

// isFree holds off forks, since a child would keep the probe's socket, and so the port, until its exec.
func isFree(port int) bool {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	probe, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		panic(err)
	}
	defer syscall.Close(probe) //nolint:errcheck // nothing was written
	return syscall.Bind(probe, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

// Port returns an address's port.
func Port(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// Process is a child and all that it has printed.
type Process struct {
	Cmd   *exec.Cmd
	ended chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Start runs cmd until it ends or the test does. If the test fails, the end of the output is logged.
func Start(t T, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = p, p, time.Second
	Must(t, cmd.Start())
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // Wait gives the status
	}()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			out := p.Output()
			t.Logf("%s printed:\n%s", name, out[max(len(out)-3000, 0):])
		}
	})
	return p
}

func (p *Process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

// Output is standard output and error so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Ended reports whether the process has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// AwaitOutput returns once the process has printed text.
func (p *Process) AwaitOutput(t T, text string) {
	t.Helper()
	Await(t, fmt.Sprintf("the output %q", text), func() bool { return p.Ended() || strings.Contains(p.Output(), text) })
	if !strings.Contains(p.Output(), text) {
		t.Fatalf("the process ended without printing %q", text)
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(s os.Signal) { _ = p.Cmd.Process.Signal(s) }

// Kill is kill -9, and waits.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.ended
}

// Wait returns the exit status.
func (p *Process) Wait(t T) int {
	t.Helper()
	Await(t, "a process to end", p.Ended)
	return p.Cmd.ProcessState.ExitCode()
}
