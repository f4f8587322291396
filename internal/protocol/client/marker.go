package client

import (
	"github.com/zmqdr/zmqdr/internal/mq"
)

// A marker is a small message on a sync queue. Swapping it for a new one within a unit of work lets us ask later whether that unit was committed.

// MarkerBuffer is room enough for a marker.
const MarkerBuffer = 4096

// MarkerDescriptor returns that of a marker.
func MarkerDescriptor(id mq.ID) mq.Descriptor {
	d := mq.NewDescriptor()
	d.MsgID, d.Persistence, d.CCSID = id, mq.Persistent, mq.CCSIDLatin1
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
