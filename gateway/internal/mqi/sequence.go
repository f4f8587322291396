package mqi

import "github.com/zmqdr/zmqdr/internal/mq"

// Sequence is a place in a group or in a segmented message. The zero value is between them.
type Sequence struct {
	group                 mq.ID
	number, offset        int32 // of the next message
	inGroup, inMessage    bool
	logical               bool // the queue manager is doing the numbering
	persistent, syncpoint bool
}

// IsOpen reports whether a group or a segmented message has been begun and not ended.
func (s Sequence) IsOpen() bool { return s.inGroup || s.inMessage }

// Unfinished is MQCLOSE's warning.
func (s Sequence) Unfinished() mq.Reason {
	switch {
	case s.logical && s.inMessage:
		return mq.IncompleteMsg
	case s.logical && s.inGroup:
		return mq.IncompleteGroup
	}
	return mq.OK
}

// EndsGroup reports whether nothing of its group or segmented message follows d.
func EndsGroup(d *mq.Descriptor) bool { return !After(d, 0).IsOpen() }

// After returns the place that follows a message of size bytes.
func After(d *mq.Descriptor, size int) Sequence {
	s := Sequence{group: d.GroupID, number: d.MsgSeqNumber + 1, persistent: d.Persistence == mq.Persistent}
	s.inMessage = d.MsgFlags&mq.FlagSegment != 0 && d.MsgFlags&mq.FlagLastSegment == 0
	s.inGroup = d.MsgFlags&mq.FlagInGroup != 0 && (d.MsgFlags&mq.FlagLastInGroup == 0 || s.inMessage)
	if s.inMessage {
		s.number, s.offset = d.MsgSeqNumber, d.Offset+int32(size)
	}
	return s
}

// Precedes reports whether d is what a get in logical order wants next.
func (s Sequence) Precedes(d *mq.Descriptor) bool {
	if !s.IsOpen() {
		return d.MsgSeqNumber == 1 && d.Offset == 0
	}
	return d.GroupID == s.group && d.MsgSeqNumber == s.number && d.Offset == s.offset
}

// Place gives a message being put its group fields, by MQ's rules, and returns the place after it.
func (s Sequence) Place(d *mq.Descriptor, size int, logical, syncpoint bool, newID func() mq.ID) (Sequence, error) {
	if d.MsgFlags&mq.FlagLastInGroup != 0 {
		d.MsgFlags |= mq.FlagInGroup
	}
	if d.MsgFlags&mq.FlagLastSegment != 0 {
		d.MsgFlags |= mq.FlagSegment
	}
	grouped, segment := d.MsgFlags&mq.FlagInGroup != 0, d.MsgFlags&mq.FlagSegment != 0
	if logical {
		if err := s.allows(d, syncpoint); err != nil {
			return s, err
		}
		d.GroupID, d.MsgSeqNumber, d.Offset = (mq.ID{}), 1, 0
		if s.IsOpen() {
			d.GroupID, d.MsgSeqNumber, d.Offset = s.group, s.number, s.offset
		}
	}
	if !grouped {
		d.MsgSeqNumber = 1
	}
	if !segment {
		d.Offset = 0
	}
	switch {
	case d.MsgSeqNumber < 1:
		return s, mq.MsgSeqNumberError.Because("sequence number %d is below 1", d.MsgSeqNumber)
	case d.Offset < 0:
		return s, mq.OffsetError.Because("offset %d is negative", d.Offset)
	case size == 0 && After(d, 0).inMessage:
		return s, mq.SegmentLengthZero.Because("only the last segment may be empty")
	case !grouped && !segment && d.MsgFlags&mq.FlagSegmentationAllowed == 0:
		d.GroupID = mq.ID{}
	case d.GroupID == mq.ID{}:
		d.GroupID = newID()
	}
	if segment && d.OriginalLength < 0 {
		d.OriginalLength = int32(size)
	}
	next := After(d, size)
	next.logical, next.syncpoint = logical, syncpoint
	return next, nil
}

func (s Sequence) allows(d *mq.Descriptor, syncpoint bool) error {
	switch {
	case d.Version < 2:
		return mq.WrongMDVersion.Because("logical order needs a descriptor of version 2")
	case s.inMessage && d.MsgFlags&mq.FlagSegment == 0:
		return mq.IncompleteMsg.Because("the previous message still lacks its last segment")
	case s.inGroup && d.MsgFlags&mq.FlagInGroup == 0:
		return mq.IncompleteGroup.Because("the previous group still lacks its last message")
	case s.IsOpen() && s.persistent != (d.Persistence == mq.Persistent):
		return mq.InconsistentPersistence.Because("all of a group must be equally persistent")
	case s.IsOpen() && s.syncpoint != syncpoint:
		return mq.InconsistentUOW.Because("all of a group must be put under syncpoint, or none")
	}
	return nil
}
