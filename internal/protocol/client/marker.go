package client

import (
	"cmp"
	"strings"

	"github.com/zmqdr/zmqdr/internal/marker"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// This file is how the markers of package marker are put and got in MQ.

// MarkerBuffer is room enough for a marker.
const MarkerBuffer = 4096

// MarkerDescriptor returns that of a marker.
func MarkerDescriptor(id mq.ID) mq.Descriptor {
	d := mq.NewDescriptor()
	d.MsgID = id
	d.Persistence = mq.Persistent
	d.CCSID = mq.CCSIDLatin1
	mq.Pad(d.Format[:], mq.FormatString)
	return d
}

// CheckMarker says why a message that a get returned is not the marker with an id.
// An answer that only echoes the request has the id too, but no marker is empty.
func (m *Message) CheckMarker(id mq.ID) error {
	if m.Warning != mq.OK || m.Length == 0 || m.Descriptor.MsgID != id {
		return mq.UnexpectedError.Because("the answer to the get of marker %s is not that marker: %d bytes with %s", id, m.Length, m.Warning.Error())
	}
	return nil
}

// GetMarker gets one under syncpoint. Only 2033 means that it is not there.
func (q *Queue) GetMarker(id mq.ID, buffer int) (*Message, error) {
	m, err := q.Get(Wanted{Selection: ByMsgID(id), Options: mq.GetSyncpoint, Buffer: buffer})
	if err != nil {
		return nil, err
	}
	return m, m.CheckMarker(id)
}

// OpenSyncQueue opens a sync queue for as long as the connection lasts.
func (c *Conn) OpenSyncQueue(name string) (marker.Queue, error) { return c.openSyncQueue(name) }

func (c *Conn) openSyncQueue(name string) (syncQueue, error) {
	queue, err := c.Open(name, "", mq.OpenInputShared|mq.OpenFailIfQuiescing)
	return syncQueue{c, name, queue}, err
}

// WithSyncQueue opens a sync queue for as long as use takes.
func (c *Conn) WithSyncQueue(name string, use func(marker.Queue) error) error {
	q, err := c.openSyncQueue(name)
	if err != nil {
		return err
	}
	err = use(q)
	closed := q.queue.Close(0)
	return cmp.Or(err, closed)
}

type syncQueue struct {
	*Conn
	name  string
	queue *Queue
}

func (q syncQueue) Get(id mq.ID) error {
	_, err := q.queue.GetMarker(id, MarkerBuffer)
	return err
}

func (q syncQueue) Put(id mq.ID, text string) error {
	put := NewPut(MarkerDescriptor(id), mq.PutSyncpoint|mq.PutSyncResponse|mq.PutFailIfQuiescing, len(text))
	_, err := q.Put1(&wire.Put1{Object: wire.NewObject(mq.ObjectQueue, q.name, ""), Put: *put}, strings.NewReader(text))
	return err
}
