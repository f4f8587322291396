package vault

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// survey is the database as Badger will see it, read from its files with nothing changed.
type survey struct {
	dir       string
	salvaging bool // it keeps the small blobs too
	keys      map[string]stored
	extents   map[uint32]extent
	pointed   map[uint32]int64 // the bytes of each value-log file that any version of a key points to
	indexedTo map[uint32]int64 // where the last of those ends. After it may lie a torn write.
	unindexed []uint64
	digest    digest
}

type stored struct {
	version uint64
	deleted bool
	value   []byte  // nil if it is in the value log
	at      pointer // or zero
}

// Expectation is what is known of the vault from outside it.
type Expectation struct {
	Digest   bool   // it has one that is up to date
	Revision uint64 // it has been written this far
}

// Inspect returns the vault in dir, read-only, with what is wrong with its files.
// For a salvage, one with damage is read again, for all that can be found past that.
func Inspect(dir string, expected Expectation, salvaging bool) (v *Vault, findings []error) {
	v = New(dir)
	s := v.survey
	s.salvaging = salvaging
	tables, err := listedTables(dir)
	if err != nil {
		findings = append(findings, describe(badger.ManifestFilename, err))
	} else {
		findings = s.read(tables, false)
	}
	if err := s.checkDigest(expected); err != nil && len(findings) == 0 {
		findings = append(findings, err)
	}
	if salvaging && len(findings) > 0 {
		tables, _ = numbered(dir, ".sst")
		s.read(tables, true)
		s.findUnindexed()
	}
	files, _ := numbered(dir, ".vlog")
	for _, file := range files {
		if problem := s.extent(file).problem; problem != nil {
			findings = append(findings, problem)
		}
	}
	return v, findings
}

// IsUnused reports whether dir holds no more than the creation of a store can have left in it.
func IsUnused(dir string) bool {
	s := New(dir).survey
	tables, _ := numbered(dir, ".sst")
	files, _ := numbered(dir, ".vlog")
	s.read(tables, true)
	const ownRecords = 2 // the digest, and the store's position
	return len(s.keys) <= ownRecords && !slices.ContainsFunc(files, func(file uint32) bool { return s.extent(file).written > logHeader })
}

func (s *survey) read(tables []uint32, searchOn bool) (findings []error) {
	readFile := func(name string, parse func(content []byte) error) {
		content, err := os.ReadFile(filepath.Join(s.dir, name))
		if err == nil {
			err = parse(content)
		}
		if err != nil {
			findings = append(findings, describe(name, err))
		}
	}
	for _, number := range tables {
		readFile(table.IDToFilename(uint64(number)), func(content []byte) error { return readTable(content, s.add) })
	}
	numbers, names := numbered(s.dir, ".mem")
	for _, number := range numbers {
		readFile(names[number], func(content []byte) error {
			if err := checkLogHeader(names[number], content); err != nil {
				findings = append(findings, err)
			}
			readMemtable(content, searchOn, s.add)
			return nil
		})
	}
	return findings
}

func (s *survey) add(e entry) {
	now := stored{version: e.version, deleted: e.meta&bitDeleted != 0}
	switch {
	case e.meta&bitPointer != 0:
		now.at = pointerIn(e.value)
		s.pointed[now.at.file] += int64(now.at.size)
		s.indexedTo[now.at.file] = max(s.indexedTo[now.at.file], int64(now.at.offset)+int64(now.at.size))
	case e.key[0] != seam.BlobPrefix || s.salvaging:
		now.value = append([]byte{}, e.value...)
	}
	// The collector moves a value to a later file and keeps its version.
	if before, known := s.keys[string(e.key)]; !known || now.version > before.version || now.version == before.version && now.at.file >= before.at.file {
		s.keys[string(e.key)] = now
	}
}

// findUnindexed adds the chunks in the value log of which the index knows nothing, not even their
// deletion.
func (s *survey) findUnindexed() {
	files, names := numbered(s.dir, ".vlog")
	for _, file := range files {
		content, _ := os.ReadFile(filepath.Join(s.dir, names[file])) // its extent reports a failure
		for e := range entries(content, true) {
			if _, known := s.keys[string(e.key)]; known || e.key[0] != seam.BlobPrefix {
				continue
			}
			s.keys[string(e.key)] = stored{version: e.version, at: pointer{file, uint32(e.size), uint32(e.at)}}
			if id := seam.BlobOf(e.key); bytes.Equal(e.key, seam.ChunkKey(id, 0)) {
				s.unindexed = append(s.unindexed, id)
			}
		}
	}
	slices.Sort(s.unindexed)
}

// checkDigest also works out the digest of a vault that has none.
func (s *survey) checkDigest(expected Expectation) error {
	for key := range s.keys {
		if isRecord([]byte(key)) {
			value, err := s.Get([]byte(key))
			if err != nil {
				return err
			}
			s.digest.sum += hashOf([]byte(key), value)
		}
	}
	var saved digest
	value, _ := s.Get(digestKey) // it is never in the value log
	_, err := field.Decode(value, field.Format{}, &saved)
	s.digest.revision = saved.revision
	switch {
	case !expected.Digest:
		return nil
	case saved.revision < expected.Revision:
		return fmt.Errorf("Badger's index has lost its last %d writes, of %d; one of badger/*.mem, badger/*.sst and badger/MANIFEST is missing, damaged or older than the rest", //nolint:staticcheck // a proper name
			expected.Revision-saved.revision, expected.Revision)
	case err != nil || saved.sum != s.digest.sum:
		return errors.New("the records in Badger's index are not those that were written; one of the files in badger/ is missing, damaged or older than the rest")
	}
	return nil
}

func (s *survey) extent(file uint32) extent {
	if _, known := s.extents[file]; !known {
		s.extents[file] = measure(s.dir, file)
	}
	return s.extents[file]
}

func (s *survey) reach(p pointer) error {
	if p == (pointer{}) {
		return nil
	}
	switch e := s.extent(p.file); {
	case e.size == 0 && e.problem != nil:
		return e.problem
	case int64(p.offset)+int64(p.size) > e.size || int64(p.offset) >= e.written:
		return fmt.Errorf("badger/%s is cut short, or is older than the rest", valueLogName(p.file))
	}
	return nil
}

func (s *survey) Reach(blob uint64) error {
	for chunk := 0; ; chunk++ {
		switch found, known := s.keys[string(seam.ChunkKey(blob, chunk))]; {
		case (!known || found.deleted) && chunk == 0:
			return errors.New("Badger's index has lost the place of some bodies") //nolint:staticcheck // a proper name
		case !known || found.deleted:
			return nil
		case s.reach(found.at) != nil:
			return s.reach(found.at)
		}
	}
}

func (s *survey) Get(key []byte) ([]byte, error) {
	found := s.keys[string(key)]
	if found.deleted {
		return nil, nil
	}
	if found.at == (pointer{}) {
		return found.value, nil
	}
	if err := s.reach(found.at); err != nil {
		return nil, fmt.Errorf("%w: %w", seam.ErrUnreadable, err)
	}
	f, err := os.Open(filepath.Join(s.dir, valueLogName(found.at.file)))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", seam.ErrUnreadable, err)
	}
	defer f.Close()
	whole := make([]byte, found.at.size)
	if _, err := f.ReadAt(whole, int64(found.at.offset)); err != nil {
		return nil, fmt.Errorf("%w: %w", seam.ErrUnreadable, err)
	}
	// The value is found by its key, so that a damaged length does not hide it. The store's own
	// checksums judge it.
	start := max(bytes.Index(whole, key), 0) + len(key) + versionSize
	return whole[min(start, len(whole)):max(len(whole)-checksumSize, min(start, len(whole)))], nil
}

func (s *survey) Records(prefix []byte, visit func(key, value []byte) error) error {
	var keys []string
	for key, found := range s.keys {
		if !found.deleted && strings.HasPrefix(key, string(prefix)) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		value, err := s.Get([]byte(key))
		if err != nil && s.salvaging {
			continue // it is among the findings
		}
		if err != nil {
			return err
		}
		if err := visit([]byte(key), value); err != nil {
			return err
		}
	}
	return nil
}
