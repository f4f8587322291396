package xmitq

import (
	"errors"
	"fmt"
	"io"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// setAside keeps what is left of a damaged message, then removes it from its queue.
// pageBlob is given when the record itself could not be read out of its page.
func (s *Store) setAside(m *Message, pageBlob uint64) error {
	path, err := s.backend.KeepDamaged(fmt.Sprintf("message-%x-%d", m.ref.lane, m.ref.seq), func(w io.Writer) error {
		_, err := w.Write(m.record)
		return errors.Join(err, s.copyBlob(w, pageBlob), s.copyBlob(w, m.body))
	})
	if err != nil {
		return fmt.Errorf("set aside a damaged message of queue %s: %w", m.queue.name, err)
	}
	if s.discard(m) > 0 {
		m.queue.damaged.Add(1)
	}
	s.logger.Error("a damaged message was set aside and will not be delivered",
		"queue", m.queue.name, "msg_id", m.Descriptor.MsgID, "file", path)
	return nil
}

func (s *Store) copyBlob(w io.Writer, id uint64) error {
	for index := 0; id != 0; index++ {
		chunk, err := s.vault.Get(seam.ChunkKey(id, index))
		if len(chunk) == 0 || err != nil {
			return err
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}
