package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/zmqdr/zmqdr/compress"
	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/node"
	"github.com/zmqdr/zmqdr/internal/ops"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/trace"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/internal/remote"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Channel is the server-connection channel that the stage's clients use.
const Channel = "APP.SVRCONN"

// The codecs keep channels for the life of the process, and those must not belong to one test's bubble.
func init() { _, _ = compress.Unpack(compress.Pack(nil, make([]byte, 64<<10))) }

// Stage is one test's network, and what runs on it.
type Stage struct {
	*testing.T
	Network Network
}

// Play runs a test on a fake clock.
func Play(t *testing.T, test func(s *Stage)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(&Stage{T: t}) })
}

// Must ends the test on an error.
func (s *Stage) Must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// Equal ends the test unless two values are equal, types included. An empty slice or map equals nil.
func (s *Stage) Equal(what string, got, want any) {
	s.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.Fatalf("%s (-want +got):\n%.2000s", what, diff)
	}
}

// Contains ends the test unless a value's text holds each of wants.
func (s *Stage) Contains(value any, wants ...string) {
	s.Helper()
	for _, want := range wants {
		if text := fmt.Sprint(value); !strings.Contains(text, want) {
			s.Fatalf("%q is not in: %s", want, text)
		}
	}
}

// Refused ends the test unless err holds a reason code.
func (s *Stage) Refused(err error, want mq.Reason) {
	s.Helper()
	if mq.ReasonOf(err) != want {
		s.Fatalf("got %v, want %v", err, want)
	}
}

// Within lets the clock run until done is true, and ends the test if that takes longer than limit.
func (s *Stage) Within(limit time.Duration, what string, done func() bool) {
	s.Helper()
	deadline := time.Now().Add(limit)
	for synctest.Wait(); !done(); synctest.Wait() {
		if !time.Now().Before(deadline) {
			s.Fatalf("waited %s for %s", limit, what)
		}
		time.Sleep(limit / 200)
	}
}

// Pass lets time pass, and all that it sets off.
func (s *Stage) Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Node is a gateway with its channels and its operator. It keeps its store across restarts.
type Node struct {
	*ops.Operator
	Name, Dir string

	address string
	stage   *Stage
	file    *conf.File
	stop    func()
}

// Start starts a gateway that listens at NAME:1414, unless an address is given. It stops when the test ends.
func (s *Stage) Start(name, routes string, address ...string) *Node {
	s.Helper()
	n := &Node{Name: name, Dir: s.TempDir(), address: append(address, name+":1414")[0], stage: s, file: s.Parse(routes)}
	s.Cleanup(n.Stop)
	return n.Start()
}

// Parse reads a routing file.
func (s *Stage) Parse(routes string) *conf.File {
	s.Helper()
	file, err := conf.Parse("routes.yaml", []byte(routes))
	s.Must(err)
	return file
}

// Address is where the node listens.
func (n *Node) Address() string { return n.address }

// Start starts a node that was stopped.
func (n *Node) Start() *Node {
	s := n.stage
	s.Helper()
	log := slog.New(slog.NewTextHandler(s.Output(), &slog.HandlerOptions{Level: slog.LevelError})).With("node", n.Name)
	store, err := xmitq.Open(n.Dir, xmitq.Options{Log: log, LogSize: 1 << 20})
	s.Must(err)
	process := node.Process{QMgr: n.Name, Dialer: &remote.Dialer{Network: s.Network.Dial}, Trace: &trace.Hub{}}
	running, err := node.Start(context.Background(), node.Options{Process: process, Store: store, File: n.file, Log: log, Listener: s.Network.Listen(n.Address())})
	s.Must(err)
	n.Operator = running.Operator
	n.stop = sync.OnceFunc(func() {
		if err := errors.Join(running.Stop(), store.Close()); err != nil {
			s.Error(err)
		}
	})
	synctest.Wait()
	return n
}

// Stop stops the node as SIGTERM does.
func (n *Node) Stop() {
	if n.stop != nil {
		n.stop()
	}
}

// Crash stops a node that is at rest, and keeps its store as it was before, as a kill would leave it.
func (n *Node) Crash() {
	n.stage.Helper()
	synctest.Wait()
	image := n.stage.TempDir()
	n.stage.Must(os.CopyFS(image, os.DirFS(n.Dir)))
	n.Stop()
	n.Dir = image
}

// Routes gives the routing file for the next start.
func (n *Node) Routes(routes string) { n.file = n.stage.Parse(routes) }

// Reload puts another routing file in use.
func (n *Node) Reload(routes string) {
	n.stage.Helper()
	n.Routes(routes)
	n.Apply(n.file)
	synctest.Wait()
}

// Try carries out an operator's command.
func (n *Node) Try(r command.Request) (any, error) {
	return n.Do(n.stage.Context(), r, func(string) {})
}

// Command carries out a command that must succeed and changes something.
func (n *Node) Command(r command.Request) command.Outcome {
	n.stage.Helper()
	result, err := n.Try(r)
	n.stage.Must(err)
	return result.(command.Outcome)
}

// Xmitq returns one transmission queue from the display.
func (n *Node) Xmitq(name string) display.Xmitq {
	all := n.Display().Xmitqs
	return all[slices.IndexFunc(all, func(x display.Xmitq) bool { return x.Name == name })]
}

// Depth returns a stored queue's depth.
func (n *Node) Depth(name string) int { return n.Store.Queue(name).Depth() }

// Browse lists a stored queue's messages.
func (n *Node) Browse(name string) []display.Message {
	n.stage.Helper()
	result, err := n.Try(command.Request{Command: "browse", Name: name, Limit: math.MaxInt})
	n.stage.Must(err)
	return result.(*display.Listing).Messages
}

// Bodies lists the starts of a stored queue's messages.
func (n *Node) Bodies(name string) (bodies []string) {
	n.stage.Helper()
	for _, m := range n.Browse(name) {
		bodies = append(bodies, m.Preview)
	}
	return bodies
}

// Dial connects our own client to an address. The connection is closed when the test ends.
func (s *Stage) Dial(o client.Options) (*client.Conn, error) {
	o.Channel, o.Network = cmp.Or(o.Channel, Channel), s.Network.Dial
	conn, err := client.Dial(s.Context(), o)
	if err == nil {
		s.Cleanup(conn.Close)
	}
	return conn, err
}

// Connect connects our own client.
func (n *Node) Connect() *client.Conn {
	n.stage.Helper()
	conn, err := n.stage.Dial(client.Options{Address: n.Address()})
	n.stage.Must(err)
	return conn
}

// Put puts messages through one handle, in one unit of work. name may be QUEUE@QMGR.
func (n *Node) Put(name string, bodies ...string) {
	s := n.stage
	s.Helper()
	conn := n.Connect()
	name, qmgr, _ := strings.Cut(name, "@")
	queue, err := conn.Open(name, qmgr, mq.OpenOutput)
	s.Must(err)
	for _, body := range bodies {
		_, err := queue.Put(client.NewPut(mq.NewDescriptor(), mq.PutSyncpoint, len(body)), strings.NewReader(body))
		s.Must(err)
	}
	s.Must(conn.Disconnect())
}

// Numbered returns prefix0, prefix1 and so on.
func Numbered(prefix string, count int) (bodies []string) {
	for n := range count {
		bodies = append(bodies, fmt.Sprint(prefix, n))
	}
	return bodies
}

// Act puts an actor in front of a node, at an address of its own.
func (s *Stage) Act(at string, behind *Node, script Script) *Actor {
	return NewActor(s, s.Network.Listen(at), func(ctx context.Context) (net.Conn, error) { return s.Network.Dial(ctx, behind.Address()) }, script)
}

// Answering changes the records of each answer of a type.
func Answering(kind wire.Type, change func(records []field.Record)) Script {
	return Script{Answer: func(s *wire.Segment) {
		if s.Type == kind {
			Rewrite(s, change)
		}
	}}
}
