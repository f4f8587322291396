// Package recoverylog is the journal on a local disk: two pre-written files that generations use in turn.
package recoverylog

import (
	"cmp"
	"encoding/binary"
	"io"
	"slices"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// A group starts on a block of its own, so that a torn write never touches an acknowledged one.
const (
	blockSize   = 4096
	headerSize  = 28 // salt 8, generation 8, length 4, payload checksum 4, header checksum 4
	stagingSize = 1 << 20
)

// File is one of the two. A write may reach the disk in part, and in any order, until Sync returns.
type File interface {
	ReadAll() ([]byte, error)
	io.WriterAt
	Sync() error
	Truncate(size int64) error
}

// Mark is the end of a group. The zero value is before the first.
type Mark struct {
	Generation uint64
	Offset     int64
}

// Log is a [seam.Journal].
type Log struct {
	Files [2]File
	Size  int64  // of each file
	Salt  uint64 // keeps a message body from passing for a group
	// Reached is a group that is known to have been synced. If Read does not find it, the log is
	// damaged, not torn.
	Reached Mark
	// Synced is told of each group before its commits are answered.
	Synced func(Mark) error

	end     Mark
	staging []byte
}

// Capacity is the size of a file. A generation that only removes may outgrow it.
func (l *Log) Capacity() int64 { return l.Size }

// Cost counts whole blocks.
func (*Log) Cost(size int) int64 { return int64(padded(headerSize + size)) }

func padded(n int) int { return (n + blockSize - 1) &^ (blockSize - 1) }

// Saved gives back the space by which a generation outgrew its file.
func (l *Log) Saved(generation uint64) error { return l.Files[generation%2].Truncate(l.Size) }

// Wipe writes zeros over both files.
func (l *Log) Wipe() error {
	zeros := make([]byte, stagingSize)
	for _, file := range l.Files {
		for at := int64(0); at < l.Size; at += stagingSize {
			if _, err := file.WriteAt(zeros[:min(stagingSize, l.Size-at)], at); err != nil {
				return err
			}
		}
		if err := file.Truncate(l.Size); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
	}
	return nil
}

// Append writes whole blocks from aligned memory, as direct writes need.
func (l *Log) Append(generation uint64, records []byte) error {
	if l.staging == nil {
		l.staging = make([]byte, stagingSize) // Go starts an allocation of this size on a page
	}
	if generation != l.end.Generation {
		l.end = Mark{Generation: generation}
	}
	file := l.Files[generation%2]
	l.writeHeader(generation, records)
	for filled := headerSize; filled > 0 || len(records) > 0; filled = 0 {
		n := copy(l.staging[filled:], records)
		records, filled = records[n:], filled+n
		clear(l.staging[filled:padded(filled)])
		if _, err := file.WriteAt(l.staging[:padded(filled)], l.end.Offset); err != nil {
			return err
		}
		l.end.Offset += int64(padded(filled))
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return l.Synced(l.end)
}

func (l *Log) writeHeader(generation uint64, records []byte) {
	header := l.staging[:headerSize]
	binary.LittleEndian.PutUint64(header, l.Salt)
	binary.LittleEndian.PutUint64(header[8:], generation)
	binary.LittleEndian.PutUint32(header[16:], uint32(len(records)))
	binary.LittleEndian.PutUint32(header[20:], seam.Checksum(0, records))
	binary.LittleEndian.PutUint32(header[24:], seam.Checksum(0, header[:24]))
}

// parseHeader reports whether a block starts with a sound header.
func parseHeader(block []byte) (salt, generation uint64, ok bool) {
	if len(block) < headerSize || binary.LittleEndian.Uint32(block[24:]) != seam.Checksum(0, block[:24]) {
		return 0, 0, false
	}
	return binary.LittleEndian.Uint64(block), binary.LittleEndian.Uint64(block[8:]), true
}

// SaltOf returns the salt of a file's first group, if it has been written.
func SaltOf(content []byte) (salt uint64, written bool) {
	salt, _, written = parseHeader(content)
	return salt, written
}

// run is the groups of the newest generation in a file.
type run struct {
	Mark
	groups    []seam.Group
	lastWhole bool
}

func (r *run) isEnded() bool { return r.lastWhole && len(r.groups[len(r.groups)-1].Records) == 0 }

func (l *Log) parse(content []byte) (r run) {
	for at := 0; at < len(content); {
		salt, generation, ok := parseHeader(content[at:])
		if !ok || salt != l.Salt || generation < r.Generation {
			at += blockSize
			continue
		}
		if generation > r.Generation {
			r = run{Mark: Mark{Generation: generation}}
		}
		if int64(at) > r.Offset {
			r.groups = append(r.groups, seam.Group{Records: content[r.Offset:at], Missing: true})
		}
		size := headerSize + int(binary.LittleEndian.Uint32(content[at+16:]))
		records := content[at+headerSize : min(at+size, len(content))]
		r.groups = append(r.groups, seam.Group{Records: records})
		r.lastWhole = seam.Checksum(0, records) == binary.LittleEndian.Uint32(content[at+20:])
		at += padded(size)
		r.Offset = int64(at)
	}
	return r
}

// Read takes a last group that fails its checksum for a torn write, unless it is known to have been
// synced.
func (l *Log) Read(saved uint64) (replay seam.Replay, err error) {
	var runs []run
	replay.Newest = l.Reached.Generation
	for _, file := range l.Files {
		content, err := file.ReadAll()
		if err != nil {
			return replay, err
		}
		r := l.parse(content)
		replay.Newest = max(replay.Newest, r.Generation)
		if r.Generation > saved {
			runs = append(runs, r)
		}
	}
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.Generation, b.Generation) })
	last, ended := run{Mark: Mark{Generation: saved}}, true
	for _, r := range runs {
		// A generation ends with an empty group, so its last real one cannot vanish unseen.
		if !ended || r.Generation != last.Generation+1 {
			replay.Groups = append(replay.Groups, seam.Group{Missing: true})
		}
		replay.Groups = append(replay.Groups, r.groups...)
		last, ended = r, r.isEnded()
	}
	switch order := cmp.Or(cmp.Compare(last.Generation, l.Reached.Generation), cmp.Compare(last.Offset, l.Reached.Offset)); {
	case order < 0 && l.Reached.Generation > saved:
		replay.Groups = append(replay.Groups, seam.Group{Missing: true})
	case order > 0 && len(runs) > 0 && !last.lastWhole:
		n := len(replay.Groups) - 1
		replay.Groups, replay.Torn = replay.Groups[:n], replay.Groups[n].Records
	}
	return replay, nil
}
