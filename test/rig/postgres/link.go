package postgres

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Link stands between clients and a server, to break their connections.
type Link struct {
	Address string

	cut, loseAnswer atomic.Bool
	mu              sync.Mutex
	open            map[net.Conn]bool
}

// NewLink serves until the test ends.
func NewLink(t T, server string) *Link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	l := &Link{Address: listener.Addr().String(), open: map[net.Conn]bool{}}
	var workers sync.WaitGroup
	workers.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			workers.Go(func() { l.serve(client, server) })
		}
	})
	t.Cleanup(func() { _ = listener.Close(); l.Cut(); workers.Wait() })
	return l
}

// Cut closes every connection, and each new one until [Link.Heal].
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut.Store(true)
	for conn := range l.open {
		_ = conn.Close()
	}
}

// Heal undoes [Link.Cut].
func (l *Link) Heal() { l.cut.Store(false) }

// LoseAnAnswer closes the connection of the next call that has committed, in place of its answer.
func (l *Link) LoseAnAnswer() { l.loseAnswer.Store(true) }

func (l *Link) track(conn net.Conn, open bool) (cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if open {
		l.open[conn] = true
	} else {
		delete(l.open, conn)
	}
	return l.cut.Load()
}

func (l *Link) serve(client net.Conn, address string) {
	defer client.Close()
	defer l.track(client, false)
	if l.track(client, true) {
		return
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	var requests sync.WaitGroup
	defer requests.Wait()
	defer client.Close()
	requests.Go(func() { _, _ = io.Copy(server, client); _ = server.Close() })
	for buffer := make([]byte, 64<<10); ; {
		n, err := server.Read(buffer)
		if err != nil || bytes.Contains(buffer[:n], []byte("SELECT 1\x00")) && l.loseAnswer.Swap(false) {
			return
		} else if _, err := client.Write(buffer[:n]); err != nil {
			return
		}
	}
}
