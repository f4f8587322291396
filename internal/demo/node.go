package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/zmqdr/zmqdr/internal/daemon"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
)

// node is one daemon. It keeps its addresses when it starts again.
type node struct {
	daemon.Options
	cancel context.CancelFunc // nil while it is stopped
	ended  chan error
}

func newNode(dir, name, version string) *node {
	return &node{ended: make(chan error, 1), Options: daemon.Options{
		Routes: filepath.Join(dir, name+".yaml"), DataDir: filepath.Join(dir, name), QMgr: name, Version: version,
		Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", MinFree: 16 << 20, Log: slog.New(slog.DiscardHandler),
	}}
}

func (n *node) write(routes string) error { return os.WriteFile(n.Routes, []byte(routes), 0o600) }

func (n *node) start(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	started := make(chan daemon.Addresses, 1)
	options := n.Options
	options.Started = func(at daemon.Addresses) { started <- at }
	go func() { n.ended <- daemon.Run(ctx, options) }()
	select {
	case <-time.After(stepTimeout):
		cancel()
		return fmt.Errorf("start %s: %w", n.QMgr, cmp.Or(<-n.ended, errors.New("its database does not answer")))
	case at := <-started:
		n.Listen, n.HTTP = at.MQ, at.HTTP
		n.cancel = cancel
		return nil
	case err := <-n.ended:
		cancel()
		return fmt.Errorf("start %s: %w", n.QMgr, cmp.Or(err, ctx.Err()))
	}
}

func (n *node) stop() error {
	if n.cancel == nil {
		return nil
	}
	n.cancel()
	n.cancel = nil
	return <-n.ended
}

func (n *node) mqServer() string {
	host, port, _ := net.SplitHostPort(n.Listen)
	return fmt.Sprintf("APP.SVRCONN/TCP/%s(%s)", host, port)
}

func (n *node) dial(ctx context.Context) (*client.Conn, error) {
	return client.Dial(ctx, client.Options{Address: n.Listen, Channel: "APP.SVRCONN", Application: "zmqdr demo"})
}

func (n *node) takeAll(ctx context.Context, name string) (bodies []string, err error) {
	conn, err := n.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	queue, err := conn.Open(name, "", mq.OpenInputShared)
	for err == nil {
		var m *client.Message
		var body []byte
		if m, err = queue.Get(client.Wanted{Options: mq.GetSyncpoint, Buffer: 100}); err == nil {
			body, err = io.ReadAll(m.Body)
			bodies = append(bodies, string(body))
		}
	}
	if mq.ReasonOf(err) != mq.NoMsgAvailable {
		return nil, err
	}
	return bodies, conn.Disconnect()
}
