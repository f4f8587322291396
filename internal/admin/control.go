// Package admin is how operators reach a gateway: the control socket, metrics, health and the status page.
package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/zmqdr/zmqdr/internal/ops"
	"github.com/zmqdr/zmqdr/internal/ops/command"
)

// The control socket takes one request in JSON, and answers with lines of progress and then a
// result, an error, or both if the result lacks some stores of a pool.
const (
	socketName     = "control.sock"
	maxSocketPath  = 100
	maxRequest     = 1 << 20
	controlTimeout = 5 * time.Second
)

type reply struct {
	Progress string          `json:"progress,omitempty"`
	Error    string          `json:"error,omitempty"`
	Result   json.RawMessage `json:"result,omitempty"`
}

// atSocket calls use with a name for dir's socket. The kernel takes only short ones.
func atSocket(dir string, use func(path string) error) error {
	if path := filepath.Join(dir, socketName); len(path) <= maxSocketPath {
		return use(path)
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", d.Fd(), socketName))
}

// ListenControl opens the socket, for its owner only. It replaces an old one, unless that answers.
func ListenControl(dir string) (listener *net.UnixListener, err error) {
	err = atSocket(dir, func(path string) error {
		if other, err := net.Dial("unix", path); err == nil {
			_ = other.Close()
			return errors.New("another gateway uses it; give each its own --data-dir")
		}
		_ = os.Remove(path) // if it stays, listening fails
		if listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path}); err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		return os.Chmod(path, 0o600)
	})
	if err != nil {
		return nil, fmt.Errorf("open the control socket in %s: %w", dir, err)
	}
	return listener, nil
}

// ServeControl carries out commands until ctx ends, and returns once the last has.
func ServeControl(ctx context.Context, listener net.Listener, operator *ops.Operator) {
	var callers sync.WaitGroup
	defer callers.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err == nil {
			callers.Go(func() { answer(ctx, conn, operator) })
		} else if ctx.Err() == nil {
			time.Sleep(50 * time.Millisecond) // out of file descriptors, which passes
		}
	}
}

func answer(life context.Context, conn net.Conn, operator *ops.Operator) {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer conn.Close()
	var request command.Request
	_ = conn.SetReadDeadline(time.Now().Add(controlTimeout))
	in := json.NewDecoder(io.LimitReader(conn, maxRequest))
	in.DisallowUnknownFields() // to ignore a newer command line's choice of messages would be to act on them all
	if err := in.Decode(&request); err != nil {
		return
	}
	request.By = userAt(conn)
	_ = conn.SetReadDeadline(time.Time{})
	ctx, hungUp := context.WithCancel(life)
	watcher.Go(func() {
		defer hungUp()
		_, _ = io.Copy(io.Discard, conn)
	})
	out := json.NewEncoder(conn) // after one failed write it tries no more
	send := func(r reply) {
		_ = conn.SetWriteDeadline(time.Now().Add(controlTimeout))
		if out.Encode(r) != nil {
			hungUp()
		}
	}
	result, err := operator.Do(ctx, request, func(line string) { send(reply{Progress: line}) })
	var last reply
	if _, incomplete := errors.AsType[command.Incomplete](err); err == nil || incomplete {
		var unwritable error
		last.Result, unwritable = json.Marshal(result)
		err = cmp.Or(unwritable, err)
	}
	if errors.Is(err, context.Canceled) {
		last.Error = "the gateway is stopping"
	} else if err != nil {
		last.Error = err.Error()
	}
	send(last)
}

// Call sends a command to the gateway that serves dir, and fills result. It does that also when it
// returns a [command.Incomplete].
func Call(ctx context.Context, dir string, request command.Request, progress command.Progress, result any) error {
	var conn net.Conn
	err := atSocket(dir, func(path string) (err error) {
		conn, err = (&net.Dialer{Timeout: controlTimeout}).DialContext(ctx, "unix", path)
		return err
	})
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("no gateway is running on %s; start zmqdr serve, or give its --data-dir", dir)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("the control socket in %s is for its owner only; run this as the user who runs zmqdr serve", dir)
	case err != nil:
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	err = json.NewEncoder(conn).Encode(request)
	for in := json.NewDecoder(conn); err == nil; {
		var r reply
		err = in.Decode(&r)
		switch {
		case r.Error != "" && r.Result != nil:
			return cmp.Or[error](json.Unmarshal(r.Result, result), command.Incomplete(r.Error))
		case r.Error != "":
			return errors.New(r.Error)
		case r.Result != nil:
			return json.Unmarshal(r.Result, result)
		case r.Progress != "" && progress != nil:
			progress(r.Progress)
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("the gateway on %s went away before it answered; see its log: %w", dir, err)
}
