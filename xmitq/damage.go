package xmitq

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
	"github.com/zmqdr/zmqdr/xmitq/internal/vault"
)

func (s *Store) damagePath(name string) string { return filepath.Join(s.dir, "damaged", name) }

// setAside copies what is left of a damaged message to a file, then removes it from its queue.
// pageBlob is given when the record itself could not be read out of its page.
func (s *Store) setAside(m *Message, pageBlob uint64) error {
	path := s.damagePath(fmt.Sprintf("message-%x-%d", m.ref.lane, m.ref.seq))
	err := disk.Replace(path, func(f *os.File) error {
		if _, err := f.Write(m.record); err != nil {
			return err
		}
		if err := s.copyBlob(f, pageBlob); err != nil {
			return err
		}
		return s.copyBlob(f, m.body)
	})
	if err != nil {
		return fmt.Errorf("set aside a damaged message of queue %s: %w", m.queue.name, err)
	}
	if s.discard(m) {
		m.queue.damaged.Add(1)
	}
	s.logger.Error("a damaged message was set aside and will not be delivered",
		"queue", m.queue.name, "msg_id", m.Descriptor.MsgID, "file", path)
	return nil
}

func (s *Store) copyBlob(f *os.File, id uint64) error {
	for index := 0; id != 0; index++ {
		chunk, err := s.vault.Get(vault.ChunkKey(id, index))
		if len(chunk) == 0 || err != nil {
			return err
		}
		if _, err := f.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}
