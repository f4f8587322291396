package mq

import (
	"bytes"

	"github.com/zmqdr/zmqdr/internal/marker"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/xmitq"
)

// SyncQueue is a [marker.Queue] that can also carry the trial messages of ping.
type SyncQueue struct {
	conn *Conn
	key  handleKey
	wait bool
}

// SyncQueue is part of [driver.Syncer].
func (d *Conn) SyncQueue(name string, wait bool) marker.Queue {
	return SyncQueue{d, handleKey{xmitq.Address{Queue: name}, mq.OpenInputShared | mq.OpenOutput}, wait}
}

// Open does what the first get or put would.
func (q SyncQueue) Open() error {
	_, err := q.conn.handle(q.key)
	return err
}

// Get is part of [marker.Queue].
func (q SyncQueue) Get(id mq.ID) error {
	_, err := q.GetMessage(id, client.MarkerBuffer)
	return err
}

// GetMessage gets one of up to size bytes, under syncpoint.
func (q SyncQueue) GetMessage(id mq.ID, size int) (*client.Message, error) {
	handle, err := q.conn.handle(q.key)
	if err != nil {
		return nil, err
	}
	m, err := handle.GetMarker(id, size)
	return m, q.conn.forgetIfStale(err)
}

// Put is part of [marker.Queue].
func (q SyncQueue) Put(id mq.ID, text string) error {
	return q.PutMessage(client.MarkerDescriptor(id), []byte(text))
}

// PutMessage puts under syncpoint.
func (q SyncQueue) PutMessage(descriptor mq.Descriptor, body []byte) error {
	return q.conn.put(q.key, descriptor, bytes.NewReader(body), len(body), q.wait)
}

// Commit is part of [marker.Queue].
func (q SyncQueue) Commit() error { return q.conn.Commit() }

// Backout is part of [marker.Queue].
func (q SyncQueue) Backout() error { return q.conn.Backout() }
