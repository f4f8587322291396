package ops

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/rfh2"
	"github.com/zmqdr/zmqdr/xmitq"
)

const (
	maxBrowsed   = 10_000
	headBytes    = 8 << 10 // enough to see past most headers
	previewBytes = 200
)

// Listing is the first messages of a queue, in the order of their delivery. Those in flight or in doubt are hidden.
type Listing struct {
	Queue    string    `json:"queue"`
	Depth    int       `json:"depth"`
	Messages []Message `json:"messages"`
}

// Message is a stored message. For a dead letter, all but the reason describe the message as it was put.
type Message struct {
	MsgID       string    `json:"msg_id"`
	CorrelID    string    `json:"correl_id"`
	Arrived     time.Time `json:"arrived"`
	Queue       string    `json:"queue"` // the name that it was put to
	RemoteQueue string    `json:"remote_queue"`
	RemoteQMgr  string    `json:"remote_qmgr"`
	Size        int       `json:"size"`
	Priority    int32     `json:"priority"`
	Persistent  bool      `json:"persistent"`
	Format      string    `json:"format"`
	Reason      int       `json:"reason,omitempty"`
	ReasonText  string    `json:"reason_text,omitempty"`
	Preview     string    `json:"preview"`
}

func describeMessage(m *xmitq.Message) Message {
	d := m.Descriptor
	shown := Message{
		MsgID: d.MsgID.String(), CorrelID: d.CorrelID.String(), Arrived: m.Arrived, Queue: m.Origin,
		RemoteQueue: m.Address.Queue, RemoteQMgr: m.Address.QMgr, Size: m.Size, Priority: d.Priority, Persistent: d.Persistence == mq.Persistent,
	}
	body := m.Open()
	defer body.Close()
	head, _ := io.ReadAll(io.LimitReader(body, headBytes)) // the store reports damage itself
	if h, dead := d.Unbury(head); dead {
		shown.Reason, shown.ReasonText, shown.RemoteQueue, shown.RemoteQMgr = int(h.Reason), h.Reason.Error(), h.Queue.String(), h.QMgr.String()
		shown.Size, head = m.Size-mq.DeadLetterHeaderLength, head[mq.DeadLetterHeaderLength:]
	}
	shown.Format = mq.Trim(d.Format[:])
	if _, payload, err := rfh2.Strip(&d, head); err == nil {
		head = payload
	}
	shown.Preview = string(head[:min(len(head), previewBytes)])
	return shown
}

func (o *Operator) storedQueue(name string) (*xmitq.Queue, error) {
	d := o.Display()
	d.Queues, d.RemoteQueues = nil, nil
	if names := d.Names(); !slices.Contains(names, name) {
		return nil, unknown("transmission or local queue", name, names)
	}
	return o.Store.Queue(name), nil
}

// selector matches the one message that a request names, or all.
func selector(r Request) (xmitq.Selector, error) {
	sel := xmitq.Selector{After: &xmitq.Cursor{}}
	if r.MsgID == "" {
		return sel, nil
	}
	var id mq.ID
	sel.Match = func(m *xmitq.Message) bool { return m.Descriptor.MsgID == id }
	return sel, id.UnmarshalText([]byte(r.MsgID))
}

func (o *Operator) browse(ctx context.Context, r Request) (*Listing, error) {
	q, err := o.storedQueue(r.Name)
	if err != nil {
		return nil, err
	}
	sel, err := selector(r)
	listing := &Listing{Queue: r.Name, Depth: q.Depth(), Messages: []Message{}}
	for err == nil && ctx.Err() == nil && len(listing.Messages) < min(r.Limit, maxBrowsed) {
		var m *xmitq.Message
		if m, err = q.Browse(sel); m == nil {
			break
		}
		listing.Messages = append(listing.Messages, describeMessage(m))
	}
	return listing, err
}
