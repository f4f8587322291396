package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
)

func logPath(dir string, n int) string { return filepath.Join(dir, fmt.Sprintf("recovery%d.log", n)) }

// logFile is one of the recovery log's files. It is open only once the lease is claimed.
type logFile struct {
	*os.File
	path string
}

// ReadAll gives nothing for a file that is missing, which is among the findings already.
func (f *logFile) ReadAll() ([]byte, error) {
	content, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

// Sync needs no update of metadata, since the file's blocks were all written when it was made.
func (f *logFile) Sync() error { return disk.SyncData(f.File) }

func (f *logFile) check(size int64) error {
	info, err := os.Stat(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is missing", filepath.Base(f.path))
	case err == nil && info.Size() < size:
		return fmt.Errorf("%s has %d bytes, not %d", filepath.Base(f.path), info.Size(), size)
	}
	return err
}
