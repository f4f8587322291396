// Package recoverylog is the sequential, checksummed, group-committed log that acknowledges writes.
//
// It is two pre-written files used in turn. Each turn is a generation. The
// owner saves one generation's effects elsewhere while the next is written,
// and only then may that file be reused.
package recoverylog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
)

// A group starts on a block of its own, so that a torn write never touches an acknowledged one.
const (
	blockSize  = 4096
	headerSize = 28 // salt 8, generation 8, length 4, payload checksum 4, header checksum 4
)

// ErrDamaged means that a group which was once synced cannot be read.
var ErrDamaged = errors.New("the recovery log is damaged")

// Files names a log on disk.
type Files struct {
	Dir  string
	Size int64  // of each file
	Salt uint64 // keeps a message body from passing for a group
}

func (f Files) path(generation uint64) string {
	return filepath.Join(f.Dir, fmt.Sprintf("recovery%d.log", generation%2))
}

// Create writes an empty log. Syncing into written blocks needs no metadata update.
func (f Files) Create() error {
	return errors.Join(disk.WriteZeros(f.path(0), f.Size), disk.WriteZeros(f.path(1), f.Size))
}

func padded(n int) int { return (n + blockSize - 1) &^ (blockSize - 1) }

// seal fills in the header at the start of group.
func (f Files) seal(group []byte, generation uint64) {
	binary.LittleEndian.PutUint64(group, f.Salt)
	binary.LittleEndian.PutUint64(group[8:], generation)
	binary.LittleEndian.PutUint32(group[16:], uint32(len(group)-headerSize))
	binary.LittleEndian.PutUint32(group[20:], disk.Checksum(group[headerSize:]))
	binary.LittleEndian.PutUint32(group[24:], disk.Checksum(group[:24]))
}

// Recovered is one group read back.
type Recovered struct {
	Records []byte
	Intact  bool // if not, Records has the right length but wrong bytes
	Missing bool // Records is a stretch of the file in which no group could be found
}

// parse returns the groups of one generation in a file's content.
func (f Files) parse(content []byte, generation uint64) (groups []Recovered) {
	end := 0
	for at := 0; at+headerSize <= len(content); {
		header := content[at : at+headerSize]
		if binary.LittleEndian.Uint64(header) != f.Salt || binary.LittleEndian.Uint64(header[8:]) != generation ||
			binary.LittleEndian.Uint32(header[24:]) != disk.Checksum(header[:24]) {
			at += blockSize
			continue
		}
		if at > end {
			groups = append(groups, Recovered{Records: content[end:at], Missing: true})
		}
		size := headerSize + int(binary.LittleEndian.Uint32(header[16:]))
		records := content[at+headerSize : min(at+size, len(content))]
		groups = append(groups, Recovered{Records: records, Intact: disk.Checksum(records) == binary.LittleEndian.Uint32(header[20:])})
		at += padded(size)
		end = at
	}
	return groups
}

// Read returns, in order, the groups of the two generations after saved.
// A last group that is not intact is a torn write, never acknowledged, and is returned apart.
func (f Files) Read(saved uint64) (groups []Recovered, torn []byte, err error) {
	for generation := saved + 1; generation <= saved+2; generation++ {
		content, err := os.ReadFile(f.path(generation))
		if err != nil {
			return nil, nil, err
		}
		if int64(len(content)) < f.Size {
			return nil, nil, fmt.Errorf("%w: %s has %d bytes, not %d; restore it from a copy", ErrDamaged, f.path(generation), len(content), f.Size)
		}
		found := f.parse(content, generation)
		// A generation ends with an empty group, so its last real one cannot vanish unseen.
		if generation == saved+2 && len(found) > 0 && (len(groups) == 0 || len(groups[len(groups)-1].Records) > 0) {
			groups = append(groups, Recovered{Missing: true})
		}
		groups = append(groups, found...)
	}
	if last := len(groups) - 1; last >= 0 && !groups[last].Intact {
		return groups[:last], groups[last].Records, nil
	}
	return groups, nil, nil
}
