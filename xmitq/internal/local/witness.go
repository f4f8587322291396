package local

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/zmqdr/zmqdr/xmitq/internal/local/recoverylog"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// witness is a small file that says how far the log and the vault have been written. Neither can tell
// by itself that its end is gone, since that looks just like a crash. The witness is written after
// each of their syncs and is never synced itself: after a kill it is exact, and after a power cut
// it may be behind or unreadable, but never ahead.
type witness struct {
	mu       sync.Mutex
	file     *os.File
	salt     uint64
	log      recoverylog.Mark
	revision uint64 // of the vault
	buffer   [witnessSize]byte
}

const (
	witnessName = "witness"
	witnessSize = 4*8 + 4
)

// read leaves w at zero unless the file is sound and is this store's.
func (w *witness) read(dir string) {
	content, _ := os.ReadFile(filepath.Join(dir, witnessName)) // without it, the other checks remain
	number := func(n int) uint64 { return binary.LittleEndian.Uint64(content[8*n:]) }
	if len(content) == witnessSize && binary.LittleEndian.Uint32(content[32:]) == seam.Checksum(0, content[:32]) && number(0) == w.salt {
		w.log, w.revision = recoverylog.Mark{Generation: number(1), Offset: int64(number(2))}, number(3)
	}
}

func (w *witness) open(dir string) (err error) {
	if w.file, err = os.OpenFile(filepath.Join(dir, witnessName), os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		return err
	}
	return errors.Join(w.file.Truncate(witnessSize), w.update(func() {}))
}

func (w *witness) sawLog(end recoverylog.Mark) error { return w.update(func() { w.log = end }) }
func (w *witness) sawVault(revision uint64) error    { return w.update(func() { w.revision = revision }) }

func (w *witness) update(change func()) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	content := w.buffer[:0]
	for _, n := range [...]uint64{w.salt, w.log.Generation, uint64(w.log.Offset), w.revision} {
		content = binary.LittleEndian.AppendUint64(content, n)
	}
	_, err := w.file.WriteAt(binary.LittleEndian.AppendUint32(content, seam.Checksum(0, content)), 0)
	return err
}
