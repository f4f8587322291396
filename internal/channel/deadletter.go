package channel

import (
	"bytes"
	"fmt"
	"io"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

// buriedAtOnce bounds one unit of dead letters, and so the time for which it holds up the channel.
const buriedAtOnce = 100

// Bury adds to unit a copy of m for the dead-letter queue, behind an MQDLH, and any report that m asks for.
// Removing m is left to the caller.
func Bury(store *xmitq.Store, unit *xmitq.Unit, m *xmitq.Message, reason mq.Reason) error {
	body := m.Open()
	defer body.Close()
	descriptor := m.Descriptor
	header := descriptor.Bury(reason, m.Address.Queue, m.Address.QMgr, time.Now())
	err := unit.Put(&xmitq.Put{
		To: xmitq.Target{Queue: store.Queue(mq.DeadLetterQueue)}, Descriptor: descriptor, Origin: m.Origin,
		Body: io.MultiReader(bytes.NewReader(header), body), Size: len(header) + m.Size,
	})
	if err == nil {
		unit.Report(m, int32(reason))
	}
	return err
}

// commitBuried moves messages, which s.unit may have taken, to the dead-letter queue.
func (s *session) commitBuried(messages []*xmitq.Message, cause error) error {
	defer s.unit.Release()
	for _, m := range messages {
		if err := Bury(s.store, s.unit, m, mq.ReasonOf(cause)); err != nil {
			return err
		}
	}
	if err := s.unit.Commit(); err != nil {
		return err
	}
	s.DeadLetters.Add(int64(len(messages)))
	s.log.Error("what the target will not accept was dead-lettered", "messages", len(messages),
		"msg_id", messages[0].Descriptor.MsgID, "remote_queue", messages[0].Address.Queue, "error", cause)
	return nil
}

func (s *session) buryOne(m *xmitq.Message, cause error) error {
	if !s.unit.Claim(m) {
		return nil // it has just expired
	}
	return s.commitBuried([]*xmitq.Message{m}, cause)
}

// buryAll dead-letters the next messages for a queue that is gone. While more remain, its retry stays due.
func (s *session) buryAll(address xmitq.Address) {
	a := s.refusals.queues[address]
	messages, err := s.take(only(address), buriedAtOnce, nil)
	if err == nil && len(messages) > 0 {
		err = s.commitBuried(messages, a.cause)
	}
	if err != nil {
		s.publishStrays(fmt.Sprintf("%s is refused: %v, and its messages cannot be dead-lettered: %v", address.Queue, a.cause, err))
		return
	}
	a.retryAt = time.Time{}
}
