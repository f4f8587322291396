package vault

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// This file reads Badger's files without Badger, which cannot open them without changing them.
// It knows the layouts of v4, and vault_test.go holds them against the version in use.

const (
	// logHeader starts a value-log or memtable file: a key id, which is 0 without encryption, and an IV.
	logHeader   = 20
	versionSize = 8 // at the end of each key

	bitDeleted   = 1 << 0
	bitPointer   = 1 << 1
	bitInTxn     = 1 << 6
	bitEndsTxn   = 1 << 7
	checksumSize = 4
)

// entry is one version of a key.
type entry struct {
	key, value []byte
	version    uint64
	meta       byte
	at, size   int // in a log file
}

// pointer is the place of an entry in the value log.
type pointer struct{ file, size, offset uint32 }

func pointerIn(value []byte) (p pointer) {
	if len(value) == 12 {
		p = pointer{binary.NativeEndian.Uint32(value), binary.NativeEndian.Uint32(value[4:]), binary.NativeEndian.Uint32(value[8:])}
	}
	return p
}

func valueLogName(file uint32) string { return fmt.Sprintf("%06d.vlog", file) }

// numbered returns, in order, the numbers of the files with an extension.
func numbered(dir, extension string) (numbers []uint32, names map[uint32]string) {
	found, _ := fs.Glob(os.DirFS(dir), "*"+extension) // the pattern is valid
	names = map[uint32]string{}
	for _, name := range found {
		if n, err := strconv.ParseUint(strings.TrimSuffix(name, extension), 10, 32); err == nil {
			names[uint32(n)] = name
		}
	}
	return slices.Sorted(maps.Keys(names)), names
}

// parseEntry reads the entry at the start of b: two bytes of flags, three varints, the key, the
// value and a checksum.
func parseEntry(b []byte) (e entry, ok bool) {
	var keySize, valueSize, expiry uint64
	var userMeta byte
	c := field.Reader(b, field.Format{BigEndian: true})
	c.Byte(&e.meta)
	c.Byte(&userMeta)
	c.Uvarint(&keySize, &valueSize, &expiry)
	if userMeta != 0 || expiry != 0 || keySize <= versionSize {
		return e, false
	}
	var checksum int32
	c.Slice(&e.key, int(keySize))
	c.Slice(&e.value, int(valueSize))
	c.Int32(&checksum)
	e.size = len(b) - len(c.Output())
	if c.Err() != nil || uint32(checksum) != seam.Checksum(0, b[:e.size-checksumSize]) {
		return e, false
	}
	e.key, e.version = y.ParseKey(e.key), y.ParseTs(e.key)
	return e, true
}

// entries yields a log file's entries. As Badger does, it stops at the first that is not sound,
// unless it is to search on.
func entries(content []byte, searchOn bool) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		for at, end := logHeader, len(bytes.TrimRight(content, "\x00")); at < end; {
			e, ok := parseEntry(content[at:])
			e.at = at
			switch {
			case ok && !yield(e), !ok && !searchOn:
				return
			case ok:
				at += e.size
			default:
				at++
			}
		}
	}
}

// isSound reports whether Badger would read a log file to its end.
func isSound(content []byte) bool {
	end := logHeader
	for e := range entries(content, false) {
		end = e.at + e.size
	}
	return end >= len(bytes.TrimRight(content, "\x00"))
}

func checkLogHeader(name string, start []byte) error {
	const keyID = 8
	if len(bytes.Trim(start[:min(keyID, len(start))], "\x00")) > 0 {
		return fmt.Errorf("badger/%s has a damaged header", name)
	}
	return nil
}

// readMemtable visits the entries of the transactions that a memtable's file holds whole.
func readMemtable(content []byte, searchOn bool, visit func(entry)) {
	var open []entry
	for e := range entries(content, searchOn) {
		switch {
		case e.meta&bitEndsTxn != 0:
			for _, each := range open {
				visit(each)
			}
			open = nil
		case e.meta&bitInTxn != 0:
			open = append(open, e)
		default: // the collector's
			visit(e)
		}
	}
}

// readTable visits the entries of a sorted table. Of a damaged one it visits those before the first
// bad block and after the last.
func readTable(content []byte, visit func(entry)) (err error) {
	defer func() {
		if thrown := recover(); thrown != nil { // Badger's answer to a bad footer
			err = errors.New("its index cannot be read")
		}
	}()
	t, err := table.OpenInMemoryTable(content, 0, &table.Options{ChkMode: options.OnBlockRead})
	if err != nil {
		return err
	}
	directions, err := []int{0}, t.VerifyChecksum()
	if err != nil {
		directions = append(directions, table.REVERSED)
	}
	for _, direction := range directions {
		it := t.NewIterator(direction)
		for it.Rewind(); it.Valid(); it.Next() {
			value := it.Value()
			visit(entry{key: y.ParseKey(it.Key()), version: y.ParseTs(it.Key()), value: value.Value, meta: value.Meta})
		}
		_ = it.Close() // it holds only memory
	}
	return err
}

// listedTables returns the numbers of the tables that MANIFEST names. Badger deletes any other.
func listedTables(dir string) (numbers []uint32, err error) {
	f, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	manifest, _, err := badger.ReplayManifestFile(f, 0, badgerOptions(dir).WithLogger(nil))
	for id := range manifest.Tables {
		numbers = append(numbers, uint32(id))
	}
	slices.Sort(numbers)
	return numbers, err
}

// extent is how much of a value-log file there is.
type extent struct {
	size    int64
	written int64 // up to its last byte that is not zero. A crash leaves the newest file at twice its full size.
	problem error
}

func measure(dir string, file uint32) (e extent) {
	name := valueLogName(file)
	f, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return extent{problem: describe(name, err)}
	}
	defer f.Close()
	e.size, err = f.Seek(0, io.SeekEnd)
	for end, step := e.size, int64(4<<10); end > 0 && e.written == 0 && err == nil; end, step = end-step, min(2*step, 1<<20) {
		start := max(end-step, 0)
		block := make([]byte, end-start)
		_, err = f.ReadAt(block, start)
		if len(bytes.TrimRight(block, "\x00")) > 0 {
			e.written = start + int64(len(bytes.TrimRight(block, "\x00")))
		}
	}
	header := make([]byte, logHeader)
	n, _ := f.ReadAt(header, 0) // a short file holds no entry, which its size tells
	if e.problem = checkLogHeader(name, header[:n]); err != nil {
		e.problem = describe(name, err)
	}
	return e
}

// describe turns a failure to read one of Badger's files into a finding.
func describe(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("badger/%s is missing", name)
	}
	if _, isIO := errors.AsType[*fs.PathError](err); isIO {
		return fmt.Errorf("badger/%s cannot be read: %w", name, err)
	}
	first, _, _ := strings.Cut(err.Error(), "\n")
	return fmt.Errorf("badger/%s is damaged: %.100s", name, first)
}
