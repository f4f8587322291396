package rig

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/zmqdr/zmqdr/internal/admin"
	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
)

// Channel is the server-connection channel that the rig's clients use.
const Channel = "APP.SVRCONN"

// Node is a zmqdr serve, which keeps its addresses and its store across restarts.
type Node struct {
	*Process
	T               T
	Binary, Name    string
	Routes, DataDir string
	Address, HTTP   string
	Flags           []string
}

// NewNode writes a node's routing file and does not start it.
func NewNode(t T, binary, name, routes string) *Node {
	t.Helper()
	dir := t.TempDir()
	n := &Node{
		T: t, Binary: binary, Name: name, Routes: filepath.Join(dir, "routes.yaml"), DataDir: filepath.Join(dir, "data"),
		Address: FreeAddress(), HTTP: FreeAddress(),
	}
	n.WriteRoutes(routes)
	return n
}

// WriteRoutes replaces the routing file.
func (n *Node) WriteRoutes(routes string) {
	n.T.Helper()
	Must(n.T, os.WriteFile(n.Routes+".new", []byte(routes), 0o600))
	Must(n.T, os.Rename(n.Routes+".new", n.Routes))
}

// Reload replaces the routing file with a different one, and waits until that is in use.
func (n *Node) Reload(routes string) {
	n.T.Helper()
	const done = "the routing file was reloaded"
	before := strings.Count(n.Output(), done)
	n.WriteRoutes(routes)
	Await(n.T, "a reload", func() bool { return strings.Count(n.Output(), done) > before })
}

// Launch starts the node and does not wait for it.
func (n *Node) Launch() *Node {
	n.T.Helper()
	args := []string{"serve", "--routes", n.Routes, "--data-dir", n.DataDir, "--qmgr", n.Name, "--listen", n.Address, "--http", n.HTTP}
	n.Process = Start(n.T, n.Name, exec.Command(n.Binary, append(args, n.Flags...)...))
	return n
}

// Start starts the node and waits until it is ready.
func (n *Node) Start() *Node {
	n.T.Helper()
	n.Launch().AwaitOutput(n.T, "the gateway is ready")
	return n
}

// Stop sends SIGTERM and demands a clean exit.
func (n *Node) Stop() {
	n.T.Helper()
	n.Signal(syscall.SIGTERM)
	if n.Wait(n.T) != 0 {
		n.T.Fatalf("%s did not exit cleanly", n.Name)
	}
}

// Command returns a zmqdr command that is aimed at the node.
func (n *Node) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(n.Binary, args...)
	cmd.Env = append(os.Environ(), "ZMQDR_DATA_DIR="+n.DataDir, "MQSERVER="+Channel+"/TCP/"+n.Address)
	return cmd
}

// Try runs a command and returns what it printed, and its exit status.
func (n *Node) Try(stdin string, args ...string) (stdout, stderr string, status int) {
	var out, diagnostics bytes.Buffer
	cmd := n.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &diagnostics
	_ = cmd.Run() // the status tells
	return out.String(), diagnostics.String(), cmd.ProcessState.ExitCode()
}

// Run runs a command that must succeed, and returns its standard output.
func (n *Node) Run(args ...string) string {
	n.T.Helper()
	stdout, stderr, status := n.Try("", args...)
	if status != 0 {
		n.T.Fatalf("zmqdr %s: status %d: %s", strings.Join(args, " "), status, stderr)
	}
	return stdout
}

// Display is disp --json.
func (n *Node) Display() *display.Snapshot {
	n.T.Helper()
	d, err := n.TryDisplay()
	Must(n.T, err)
	return d
}

// TryDisplay is Display for a node that may be down.
func (n *Node) TryDisplay() (*display.Snapshot, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var d display.Snapshot
	if err := admin.Call(ctx, n.DataDir, command.Request{Command: "disp"}, nil, &d); err != nil {
		return nil, err
	}
	return &d, nil
}

// Xmitq returns one transmission queue from the display, or the zero value.
func (n *Node) Xmitq(name string) (found display.Xmitq) {
	n.T.Helper()
	for _, x := range n.Display().Xmitqs {
		if x.Name == name {
			found = x
		}
	}
	return found
}

// Depth returns a local queue's depth.
func (n *Node) Depth(name string) int {
	n.T.Helper()
	queues := n.Display().LocalQueues
	return queues[slices.IndexFunc(queues, func(c display.Contents) bool { return c.Name == name })].Depth
}

// AwaitAll waits until every transmission queue passes a test.
func (n *Node) AwaitAll(what string, test func(display.Xmitq) bool) {
	n.T.Helper()
	Await(n.T, what+" on "+n.Name, func() bool {
		return !slices.ContainsFunc(n.Display().Xmitqs, func(x display.Xmitq) bool { return !test(x) })
	})
}

// AwaitRunning waits until every channel runs.
func (n *Node) AwaitRunning() *Node {
	n.T.Helper()
	n.AwaitAll("running channels", func(x display.Xmitq) bool { return x.ChannelState == channel.Running })
	return n
}

// AwaitDrained waits until every transmission queue is empty.
func (n *Node) AwaitDrained() {
	n.T.Helper()
	n.AwaitAll("empty transmission queues", func(x display.Xmitq) bool { return x.Depth == 0 })
}

// Fetch gets a page from the HTTP port.
func (n *Node) Fetch(path string) (status int, body string) {
	n.T.Helper()
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + n.HTTP + path)
	Must(n.T, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	Must(n.T, err)
	return response.StatusCode, string(content)
}

// Dial connects our own client.
func (n *Node) Dial() (*client.Conn, error) { return n.DialWith(0) }

// DialWith is Dial with MQCNO options.
func (n *Node) DialWith(options int32) (*client.Conn, error) {
	return client.Dial(context.Background(), client.Options{Address: n.Address, Channel: Channel, Application: "rig", Timeout: Patience, ConnectOptions: options})
}
