package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/zmqdr/zmqdr/internal/plant"
)

// OpenDirect opens a file for block-aligned writes that bypass the page cache,
// where the file system allows that.
func OpenDirect(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|unix.O_DIRECT, 0)
	if errors.Is(err, unix.EINVAL) || plant.Is(plant.MissingSync) {
		return os.OpenFile(path, os.O_WRONLY, 0)
	}
	return f, err
}

// SyncData makes f's content durable without waiting for its timestamps.
func SyncData(f *os.File) error {
	if plant.Is(plant.MissingSync) {
		return nil
	}
	return os.NewSyscallError("fdatasync", unix.Fdatasync(int(f.Fd())))
}

func allocate(path string, size int64) error {
	err := Replace(path, func(f *os.File) error { return unix.Fallocate(int(f.Fd()), 0, 0, size) })
	if errors.Is(err, unix.EOPNOTSUPP) {
		return WriteZeros(path, size)
	}
	return err
}
