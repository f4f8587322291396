package stage

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/protocol/capture"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Captures returns the captures in the folder that ZMQDR_CAPTURES names, by file name.
// Those of a real queue manager that we have carry no licence, so they are not in the repository.
func Captures(t *testing.T) map[string]*capture.Capture {
	t.Helper()
	dir := os.Getenv("ZMQDR_CAPTURES")
	if dir == "" {
		t.Skip("set ZMQDR_CAPTURES to a folder of captures")
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "*.txt")) // the pattern is valid
	captures := map[string]*capture.Capture{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err == nil {
			captures[filepath.Base(path)], err = capture.Parse(string(content))
		}
		if err != nil {
			t.Fatal(path, err)
		}
	}
	if len(captures) == 0 {
		t.Fatal(dir, "holds no captures")
	}
	return captures
}

// Capture returns the one connection of one of the [Captures].
func Capture(t *testing.T, name string) []capture.Segment {
	t.Helper()
	c := Captures(t)[name]
	if c == nil {
		t.Skip("ZMQDR_CAPTURES has no", name)
	}
	return c.Connections[0]
}

// Replay serves each of the recorded connections in turn. A request gets the answers to
// the next recorded one of its kind, so the client may leave out calls that the recorded one made.
// compare, if not nil, is given each request with that counterpart.
func (s *Stage) Replay(at string, connections [][]capture.Segment, compare func(ours, recorded wire.Segment)) {
	listener := s.Network.Listen(at)
	var workers sync.WaitGroup
	s.Cleanup(func() { _ = listener.Close(); workers.Wait() })
	workers.Go(func() {
		defer listener.Close()
		for _, segments := range connections {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			workers.Go(func() { replay(link.New(conn, nil, time.Hour), segments, compare) })
		}
	})
}

func replay(client *link.Conn, segments []capture.Segment, compare func(ours, recorded wire.Segment)) {
	defer client.Close()
	for request, err := client.Read(); err == nil; request, err = client.Read() {
		at := slices.IndexFunc(segments, func(s capture.Segment) bool { return !s.FromServer && s.Type == request.Type })
		if at < 0 {
			return
		}
		if compare != nil {
			compare(request, segments[at].Segment)
		}
		for segments = segments[at+1:]; len(segments) > 0 && segments[0].FromServer; segments = segments[1:] {
			if segments[0].Type != wire.TypeHeartbeat && client.Forward(segments[0].Segment) != nil {
				return
			}
		}
	}
}

// Impersonate answers every connection from one recorded connection, until the test ends. A request gets the answers
// to the first recorded one like it that the connection has not had, so the client may make its calls in another order.
func Impersonate(t Cleaner, listener net.Listener, segments []capture.Segment) {
	serveEach(t, listener, func(client *link.Conn) {
		left := slices.Clone(segments)
		for request, err := client.Read(); err == nil; request, err = client.Read() {
			like := func(s capture.Segment) bool {
				return !s.FromServer && s.Type == request.Type && s.Verb() == request.Verb()
			}
			at := slices.IndexFunc(left, func(s capture.Segment) bool {
				return like(s) && slices.Equal(selectors(&s.Segment), selectors(&request))
			})
			if at < 0 {
				at = slices.IndexFunc(left, like)
				if at < 0 {
					return
				}
			}
			for left = slices.Delete(left, at, at+1); at < len(left) && left[at].FromServer; left = slices.Delete(left, at, at+1) {
				_ = client.Forward(left[at].Segment) // the next read fails too
			}
		}
	})
}

func selectors(s *wire.Segment) []int32 {
	var inquiry wire.Inquire
	if s.Type == wire.TypeInquire {
		_ = s.ReadAt(wire.CallLength, &inquiry)
	}
	return inquiry.Selectors
}
