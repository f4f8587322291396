package vault

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"

	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
)

// This file prepares Badger's files for its opening, once the survey has found them whole.

const (
	discardName  = "DISCARD"
	discardSize  = 1 << 20
	discardEntry = 16 // a value-log file's number and its bytes of garbage, big-endian. A zero number ends the list.
)

func (s *survey) prepare() error {
	// It holds nothing without encryption, and Badger makes a new one where it would refuse a
	// damaged one.
	if err := os.Remove(filepath.Join(s.dir, badger.KeyRegistryFileName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	files, _ := numbered(s.dir, ".vlog")
	var newest uint32
	var garbage []byte
	for _, file := range files {
		size, err := s.trim(file)
		if err != nil {
			return err
		}
		newest = file
		if size > logHeader && len(garbage) < discardSize-2*discardEntry {
			garbage = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(garbage, uint64(file)), uint64(max(size-s.pointed[file], 0)))
		}
	}
	for file := range s.pointed {
		newest = max(newest, file) // the number of a file that is gone is never used again
	}
	// Badger learns of garbage only as keys are compacted away, so it never hears of what a crash
	// left with no key.
	if err := disk.WriteFile(filepath.Join(s.dir, discardName), append(garbage, make([]byte, discardSize-len(garbage))...)); err != nil || newest == 0 {
		return err
	}
	// Badger cuts its newest value-log file off at the first bad checksum, taking that for a torn
	// write, so one damaged byte would cost every later body. It gets an empty file to do that to.
	// A torn tail does no harm, since nothing names it.
	return disk.WriteFile(filepath.Join(s.dir, valueLogName(newest+1)), make([]byte, logHeader))
}

// trim drops the unwritten end that a crash leaves, and returns the file's size.
func (s *survey) trim(file uint32) (int64, error) {
	const slack = 4096 // the last entry may itself end in zeros
	e := s.extent(file)
	size := min(e.written+slack, e.size)
	if e.written <= logHeader {
		size = logHeader
	}
	if size == e.size {
		return size, nil
	}
	return size, os.Truncate(filepath.Join(s.dir, valueLogName(file)), size)
}

// unused returns the value-log files that no key's present version points to.
func (s *survey) unused() map[uint32]bool {
	unused := map[uint32]bool{}
	for file := range s.extents {
		unused[file] = true
	}
	for _, found := range s.keys {
		delete(unused, found.at.file)
	}
	return unused
}
