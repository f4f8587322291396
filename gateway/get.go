package gateway

import (
	"io"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/xmitq"
)

// wanted and got are the same here as for a get at home.
type wanted = client.Wanted

type got struct {
	client.Message
	io.Closer // of Body, or nil
}

// handleForGet checks a get's options against its handle.
func (c *conversation) handleForGet(id, options int32) (*handle, error) {
	const syncpoints = mq.GetSyncpoint | mq.GetSyncpointIfPersistent
	switch browses := options&mq.GetBrowse != 0; {
	case options&syncpoints != 0 && (browses || options&mq.GetNoSyncpoint != 0):
		return nil, mq.OptionsError.Because("get options %#x conflict", options)
	case browses:
		return c.handleFor(id, mq.OpenBrowse, mq.NotOpenForBrowse)
	}
	return c.handleFor(id, mq.OpenInput, mq.NotOpenForInput)
}

// fetch gets a message or fails with 2033. Only at home does it wait, for patience at most.
func (c *conversation) fetch(h *handle, w wanted, patience time.Duration) (m *got, err error) {
	if h.refresh(c.Table()); h.home != nil {
		w.Wait = patience
		m, err = c.getAtHome(h, w)
	} else {
		m, err = c.getLocal(h, w)
	}
	if err == nil && w.Options&mq.GetBrowse == 0 {
		h.context = new(m.Descriptor)
	}
	return m, err
}

func (c *conversation) getLocal(h *handle, w wanted) (*got, error) {
	if err := c.checkStillThere(h); err != nil {
		return nil, err
	}
	switch {
	case !h.resolved.Local.Get:
		return nil, mq.GetInhibited.Because("get is disabled on the queue")
	case w.Options&(mq.GetLock|mq.GetUnlock) != 0:
		return nil, mq.FunctionNotSupported.Because("the gateway cannot lock a browsed message")
	}
	for {
		m, cursor, err := h.find(w)
		if err != nil {
			return nil, err
		}
		result := describe(m, w)
		if result.Warning != mq.TruncatedMsgFailed && w.Options&mq.GetBrowse != 0 {
			h.local.cursor, h.local.underCursor = cursor, new(m.Token())
		}
		if result.Warning == mq.TruncatedMsgFailed || w.Options&mq.GetBrowse != 0 {
			return h.deliver(result, m.Open()), nil
		}
		if body, err := c.remove(h, m, w.Options); body != nil || err != nil {
			return h.deliver(result, body), err
		}
	}
}

func (h *handle) deliver(m *got, body io.ReadCloser) *got {
	if m.Body, m.Closer = body, body; m.Warning != mq.TruncatedMsgFailed && body != nil {
		h.reading = after(&m.Descriptor, m.Length)
	}
	return m
}

// find returns the message that a get wants, and the browse cursor as it would stand after it.
func (h *handle) find(w wanted) (*xmitq.Message, *xmitq.Cursor, error) {
	l, cursor, missing := h.local, &xmitq.Cursor{}, mq.NoMsgAvailable
	logical := w.Options&mq.GetLogicalOrder != 0
	atCursor := w.Options&(mq.GetUnderCursor|mq.GetBrowseUnderCursor) != 0
	switch {
	case atCursor && l.underCursor == nil:
		return nil, nil, mq.NoMsgUnderCursor
	case atCursor:
		w.Selection, logical, missing = wire.Selection{Match: mq.MatchToken, Token: *l.underCursor}, false, mq.NoMsgUnderCursor
	case w.Options&mq.GetBrowseFirst != 0:
		l.cursor, l.underCursor = &xmitq.Cursor{}, nil
	case w.Options&mq.GetBrowseNext != 0:
		cursor = l.cursor.Clone()
	}
	m, err := l.queue.Browse(xmitq.Selector{After: cursor, Match: func(m *xmitq.Message) bool {
		return matches(&w.Selection, m) && (!logical || h.reading.precedes(&m.Descriptor))
	}})
	const wholeMessage, wholeGroup = mq.GetCompleteMsg | mq.GetAllSegmentsAvailable | mq.GetAllMsgsAvailable, mq.GetAllMsgsAvailable
	switch {
	case err != nil:
		return nil, nil, err
	case m == nil:
		return nil, nil, missing
	case w.Options&wholeMessage != 0 && m.Descriptor.MsgFlags&mq.FlagSegment != 0 || w.Options&wholeGroup != 0 && m.Descriptor.MsgFlags&mq.FlagInGroup != 0:
		return nil, nil, mq.FunctionNotSupported.Because("the gateway does not join segments or wait for whole groups; get in logical order")
	case atCursor:
		cursor = l.cursor
	}
	return m, cursor, nil
}

func matches(s *wire.Selection, m *xmitq.Message) bool {
	d := &m.Descriptor
	id := func(bit int32, want, have mq.ID) bool { return s.Match&bit == 0 || want == mq.ID{} || want == have }
	return id(mq.MatchMsgID, s.MsgID, d.MsgID) && id(mq.MatchCorrelID, s.CorrelID, d.CorrelID) && id(mq.MatchGroupID, s.GroupID, d.GroupID) &&
		(s.Match&mq.MatchSeqNumber == 0 || s.MsgSeqNumber == d.MsgSeqNumber) &&
		(s.Match&mq.MatchOffset == 0 || s.Offset == d.Offset) &&
		(s.Match&mq.MatchToken == 0 || s.Token == [16]byte{} || s.Token == m.Token())
}

func describe(m *xmitq.Message, w wanted) *got {
	result := &got{Message: client.Message{Descriptor: m.Descriptor, Token: m.Token(), Length: m.Size, Size: min(m.Size, w.Buffer)}}
	switch {
	case m.Size > w.Buffer && w.Options&mq.GetAcceptTruncated != 0:
		result.Warning = mq.TruncatedMsgAccepted
	case m.Size > w.Buffer:
		result.Warning = mq.TruncatedMsgFailed
	case w.Options&mq.GetConvert != 0 && w.Selection.CCSID != 0 && mq.EBCDIC(w.Selection.CCSID) != mq.EBCDIC(m.Descriptor.CCSID):
		result.Warning = mq.NotConverted
	}
	return result
}

// remove takes a message off its queue and returns its body, or nil if another reader was first.
func (c *conversation) remove(h *handle, m *xmitq.Message, options int32) (io.ReadCloser, error) {
	unit := c.work.single
	syncpoint := options&mq.GetSyncpoint != 0 || options&mq.GetSyncpointIfPersistent != 0 && m.Descriptor.Persistence == mq.Persistent
	if syncpoint {
		if err := c.enlist(h, localGets); err != nil {
			return nil, err
		}
		unit = c.work.unit
	}
	if !unit.Claim(m) {
		return nil, nil
	}
	body := m.Open()
	if syncpoint {
		c.work.kinds |= localGets
	} else if err := unit.Commit(); err != nil {
		_ = body.Close()
		return nil, storeRefusal(err)
	}
	return body, nil
}
