package descriptors

import (
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"
)

const (
	mostSilent = 512
	// firstByteWithin is how long a socket may be silent before it is closed to make room for another.
	firstByteWithin = 250 * time.Millisecond
)

// Guard returns a listener whose sockets leave descriptors for the store, and in which sockets
// that send nothing cannot crowd out those that do. dropped is told of each that it closes.
func Guard(inner net.Listener, dropped func(error)) net.Listener {
	return &listener{Listener: inner, dropped: dropped, most: int(min(max(forInbound.mark()/4, 1), mostSilent))}
}

type listener struct {
	net.Listener
	dropped func(error)
	most    int
	silent  []*socket // oldest first. Only Accept touches it, and some may have spoken since.
}

type socket struct {
	net.Conn
	accepted time.Time
	heard    atomic.Bool // it has sent a byte, or has ended
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if !s.heard.Load() {
		s.heard.Store(true)
	}
	return n, err
}

// Accept has one caller at a time.
func (l *listener) Accept() (net.Conn, error) {
	for {
		l.makeRoom()
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if forInbound.allows(conn) {
			s := &socket{Conn: conn, accepted: time.Now()}
			l.silent = append(l.silent, s)
			return s, nil
		}
		_ = conn.Close()
		l.dropped(ErrNone)
	}
}

// makeRoom leaves new sockets in the kernel's queue, where they cost no descriptor, until there is
// a place for one.
func (l *listener) makeRoom() {
	for len(l.silent) >= l.most {
		l.silent = slices.DeleteFunc(l.silent, func(s *socket) bool { return s.heard.Load() })
		if len(l.silent) < l.most {
			return
		}
		if oldest := l.silent[0]; time.Since(oldest.accepted) < firstByteWithin {
			time.Sleep(time.Millisecond)
		} else {
			oldest.heard.Store(true)
			_ = oldest.Close()
			l.dropped(fmt.Errorf("%d sockets are open and have sent nothing, so the oldest, from %s, was closed", len(l.silent), oldest.RemoteAddr()))
		}
	}
}
