//go:build !linux

package disk

import (
	"os"
)

// OpenDirect opens a file for block-aligned writes.
func OpenDirect(path string) (*os.File, error) { return os.OpenFile(path, os.O_WRONLY, 0) }

// SyncData makes f's content durable.
func SyncData(f *os.File) error { return f.Sync() }

func allocate(path string, size int64) error { return WriteZeros(path, size) }
