package main

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/zmqdr/zmqdr/test/rig"
)

const (
	floorPayload = 1 << 10
	floorFile    = 64 << 20
)

// floor is the least that any durable server does: it group-commits each payload to a pre-written
// file, and answers.
func floor(s *scenario) contender {
	address := rig.FreeAddress()
	startHelper(s, "the floor", address, "-serve-floor", address, "-dir", s.TempDir())
	return contender{"the floor", func(s *scenario) sender {
		conn, err := net.Dial("tcp", address)
		rig.Must(s, err)
		s.Cleanup(func() { _ = conn.Close() })
		answer := make([]byte, 1)
		return func(body []byte) error {
			if _, err := conn.Write(body); err != nil {
				return err
			}
			_, err := conn.Read(answer)
			return err
		}
	}}
}

type floorGroup struct {
	payloads []byte
	synced   chan struct{}
}

type floorServer struct {
	mu      sync.Mutex
	filling *floorGroup
	wake    chan struct{}
}

// serveFloor runs until its process is killed.
func serveFloor() error {
	path := filepath.Join(*workDir, "floor")
	f, err := os.Create(path)
	for at := 0; at < floorFile && err == nil; at += os.Getpagesize() {
		_, err = f.Write(make([]byte, os.Getpagesize())) // page by page, or the cache would write back far more than changed
	}
	listener, failure := net.Listen("tcp", *floorAt)
	if err := errors.Join(err, f.Sync(), failure); err != nil {
		return err
	}
	server := &floorServer{wake: make(chan struct{}, 1)}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go server.serve(conn)
		}
	}()
	return server.commit(f)
}

func (f *floorServer) serve(conn net.Conn) {
	defer conn.Close()
	payload := make([]byte, floorPayload)
	for _, err := io.ReadFull(conn, payload); err == nil; _, err = io.ReadFull(conn, payload) {
		f.mu.Lock()
		if f.filling == nil {
			f.filling = &floorGroup{synced: make(chan struct{})}
			f.wake <- struct{}{}
		}
		group := f.filling
		group.payloads = append(group.payloads, payload...)
		f.mu.Unlock()
		<-group.synced
		_, _ = conn.Write(payload[:1]) // the next read reports a failure
	}
}

func (f *floorServer) commit(file *os.File) error {
	for at := 0; ; {
		<-f.wake
		f.mu.Lock()
		group := f.filling
		f.filling = nil
		f.mu.Unlock()
		if at+len(group.payloads) > floorFile {
			at = 0
		}
		n, err := file.WriteAt(group.payloads, int64(at))
		if err := errors.Join(err, syncData(file)); err != nil {
			return err
		}
		at += n
		close(group.synced)
	}
}

// appender is one writer that appends to a file and syncs, with no network.
var appender = contender{"append and sync", func(s *scenario) sender {
	f, err := os.Create(filepath.Join(s.TempDir(), "appended"))
	rig.Must(s, err)
	s.Cleanup(func() { _ = f.Close() })
	return func(body []byte) error {
		_, err := f.Write(body)
		return errors.Join(err, syncData(f))
	}
}}
