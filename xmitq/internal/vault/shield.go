package vault

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
)

// valueLogHeader is a key id and an IV, both zero without encryption.
const valueLogHeader = 20

// shieldValueLog starts an empty value-log file. Badger cuts its newest one off at the first
// bad checksum, taking that for a torn write, so one damaged byte would cost every later body.
// A torn tail does no harm where it is, since nothing names it.
func shieldValueLog(dir string) error {
	names, _ := fs.Glob(os.DirFS(dir), "*.vlog") // the pattern is valid
	if len(names) == 0 {
		return nil
	}
	var newest int
	if _, err := fmt.Sscanf(slices.Max(names), "%d.vlog", &newest); err != nil {
		return err
	}
	if err := trimZeros(filepath.Join(dir, slices.Max(names))); err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(dir, fmt.Sprintf("%06d.vlog", newest+1)), make([]byte, valueLogHeader))
}

// trimZeros drops the unwritten end that a crash leaves, which the collector would count as live.
func trimZeros(path string) error {
	const slack = 4096 // the last entry may itself end in zeros
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	block := make([]byte, 256<<10)
	for end := size; end > 0 && err == nil; end -= int64(len(block)) {
		start := max(end-int64(len(block)), 0)
		_, err = f.ReadAt(block[:end-start], start)
		if written := len(bytes.TrimRight(block[:end-start], "\x00")); written > 0 && err == nil {
			return f.Truncate(min(start+int64(written)+slack, size))
		}
	}
	if err != nil {
		return err
	}
	return f.Truncate(valueLogHeader)
}
