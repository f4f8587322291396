package transfer

import (
	"bytes"
	"io"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Fate is what becomes of one message.
type Fate struct {
	// To has no queue for a message that stays or is deleted.
	To xmitq.Target
	// Why says why it stays, if an operator should hear that.
	Why string

	// store adds to a unit whatever replaces the message. It is nil for one that stays.
	store func(*xmitq.Store, *xmitq.Unit, *xmitq.Message) error
}

// Leaves reports whether the message leaves its queue.
func (f Fate) Leaves() bool { return f.store != nil }

// Stay leaves a message where it is.
func Stay(why string) Fate { return Fate{Why: why} }

// Delete removes it.
func Delete() Fate {
	return Fate{store: func(*xmitq.Store, *xmitq.Unit, *xmitq.Message) error { return nil }}
}

// Move puts it on another queue as it is, with its arrival time and its binding.
func Move(to xmitq.Target) Fate {
	return Fate{To: to, store: func(_ *xmitq.Store, u *xmitq.Unit, m *xmitq.Message) error { return u.Copy(m, to) }}
}

// Bury makes it a dead letter, and makes any report that it asks for.
func Bury(store *xmitq.Store, reason mq.Reason) Fate {
	to := xmitq.Target{Queue: store.Queue(mq.DeadLetterQueue)}
	return Fate{To: to, store: func(store *xmitq.Store, u *xmitq.Unit, m *xmitq.Message) error {
		body := m.Open()
		defer body.Close()
		p := xmitq.Put{Descriptor: m.Descriptor, Origin: m.Origin, Body: body, Size: m.Size}
		if err := u.Put(DeadLetter(store, p, m.Address, reason)); err != nil {
			return err
		}
		u.Report(m, int32(reason))
		return nil
	}}
}

// DeadLetter returns the put of a message that could not go to its address, behind an MQDLH.
func DeadLetter(store *xmitq.Store, p xmitq.Put, meant xmitq.Address, reason mq.Reason) *xmitq.Put {
	header := p.Descriptor.Bury(reason, meant.Queue, meant.QMgr, time.Now())
	return &xmitq.Put{
		To: xmitq.Target{Queue: store.Queue(mq.DeadLetterQueue)}, Descriptor: p.Descriptor, Origin: p.Origin,
		Body: io.MultiReader(bytes.NewReader(header), p.Body), Size: len(header) + p.Size,
	}
}

// Revive queues a dead letter again, with the descriptor that it had and without its MQDLH.
func Revive(to xmitq.Target, descriptor mq.Descriptor) Fate {
	return Fate{To: to, store: func(_ *xmitq.Store, u *xmitq.Unit, m *xmitq.Message) error {
		body := m.Open()
		defer body.Close()
		if _, err := io.CopyN(io.Discard, body, mq.DeadLetterHeaderLength); err != nil {
			return err
		}
		return u.Put(&xmitq.Put{To: to, Descriptor: descriptor, Origin: m.Origin, Body: body, Size: m.Size - mq.DeadLetterHeaderLength})
	}}
}
