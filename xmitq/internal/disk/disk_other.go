//go:build !linux

package disk

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// OpenDirect opens a file for block-aligned writes.
func OpenDirect(path string) (*os.File, error) { return os.OpenFile(path, os.O_WRONLY, 0) }

// SyncData makes f's content durable.
func SyncData(f *os.File) error { return f.Sync() }

func allocate(path string, size int64) error { return WriteZeros(path, size) }

// Identity tells a file from its copies by its inode.
func Identity(path string) string {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat) // zero then stands for unknown
	return fmt.Sprint(stat.Ino)
}
