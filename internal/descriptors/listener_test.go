package descriptors

import (
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

// pipes accepts one end of a new pipe each time, and keeps the other.
type pipes struct {
	net.Listener
	clients []net.Conn
}

func (p *pipes) Accept() (net.Conn, error) {
	client, server := net.Pipe()
	p.clients = append(p.clients, client)
	return server, nil
}

func TestTheOldestSilentSocketMakesRoomOnceItHasHadItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := &pipes{}
		l := &listener{Listener: inner, most: 2, dropped: func(error) {}}
		speaker, _ := l.Accept()
		go func() { _, _ = inner.clients[0].Write([]byte{1}) }()
		_, _ = speaker.Read(make([]byte, 1))
		began := time.Now()
		for range 3 {
			_, _ = l.Accept()
		}
		var closed []bool
		for _, client := range inner.clients {
			closed = append(closed, client.SetDeadline(time.Time{}) != nil)
		}
		if diff := cmp.Diff([]any{[]bool{false, true, false, false}, firstByteWithin}, []any{closed, time.Since(began)}); diff != "" {
			t.Error(diff)
		}
	})
}
