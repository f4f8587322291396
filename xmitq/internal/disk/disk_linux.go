package disk

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// OpenDirect opens a file for block-aligned writes that bypass the page cache,
// where the file system allows that.
func OpenDirect(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|unix.O_DIRECT, 0)
	if errors.Is(err, unix.EINVAL) {
		return os.OpenFile(path, os.O_WRONLY, 0)
	}
	return f, err
}

// SyncData makes f's content durable without waiting for its timestamps.
func SyncData(f *os.File) error { return os.NewSyscallError("fdatasync", unix.Fdatasync(int(f.Fd()))) }

func allocate(path string, size int64) error {
	err := Replace(path, func(f *os.File) error { return unix.Fallocate(int(f.Fd()), 0, 0, size) })
	if errors.Is(err, unix.EOPNOTSUPP) {
		return WriteZeros(path, size)
	}
	return err
}

// Identity tells a file from its copies: its inode and, where the file system keeps one, its time of birth.
func Identity(path string) string {
	var stat unix.Statx_t
	_ = unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_BTIME, &stat) // zeros then stand for unknown
	return fmt.Sprint(stat.Ino, stat.Btime.Sec, stat.Btime.Nsec)
}
