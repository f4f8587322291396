package xmitq

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
	"github.com/zmqdr/zmqdr/xmitq/internal/vault"
)

const (
	formatVersion = 1
	manifestName  = "store.json"
)

// manifest identifies a store. It is written last when one is created.
type manifest struct {
	Format      int       `json:"format"`
	ID          string    `json:"id"`
	Created     time.Time `json:"created"`
	Salt        uint64    `json:"salt,string"`
	LogSize     int64     `json:"log_size"`
	TakenOverBy string    `json:"taken_over_by,omitempty"`
}

// readManifest refuses a store that this process must not open. A new store has format 0.
func readManifest(dir, takeOverFor string) (m manifest, err error) {
	path := filepath.Join(dir, manifestName)
	content, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && takeOverFor == "":
		return m, nil
	case errors.Is(err, fs.ErrNotExist):
		return m, fmt.Errorf("%s holds no store; name the directory that holds %s", dir, manifestName)
	case err != nil:
		return m, err
	}
	err = json.Unmarshal(content, &m)
	switch {
	case m.Format > formatVersion:
		return m, fmt.Errorf("the store in %s has format %d and this version reads up to %d; use a newer zmqdr", dir, m.Format, formatVersion)
	case err != nil || m.Format < 1 || m.ID == "" || m.LogSize <= 0:
		return m, fmt.Errorf("%s is damaged; restore it from a copy", path)
	case m.ID == takeOverFor:
		return m, fmt.Errorf("the store in %s is this gateway's own, or a copy of it; taking it over would deliver its messages twice", dir)
	case m.TakenOverBy != "" && m.TakenOverBy != takeOverFor:
		return m, fmt.Errorf("the store in %s was taken over by store %s with movemsgs; use an empty data directory", dir, m.TakenOverBy)
	}
	return m, nil
}

// checkManifest runs before anything is touched, even the lock.
func checkManifest(dir, takeOverFor string) error {
	_, err := readManifest(dir, takeOverFor)
	return err
}

func (s *Store) loadManifest(opts Options) (fresh bool, err error) {
	if s.manifest, err = readManifest(s.dir, opts.TakeOverFor); err != nil {
		return false, err
	}
	if s.manifest.Format == 0 {
		var random [16]byte
		_, _ = rand.Read(random[:]) // never fails
		s.manifest = manifest{
			Format: formatVersion, ID: fmt.Sprintf("%x", random[:6]), Created: time.Now().UTC().Truncate(time.Second),
			Salt: binary.BigEndian.Uint64(random[8:]), LogSize: cmp.Or(opts.logSize, defaultLogSize),
		}
		return true, nil
	}
	return false, nil
}

// markTakenOver comes after recovery, so that a store which cannot be read is not barred from being mended.
func (s *Store) markTakenOver(by string) error {
	if s.manifest.TakenOverBy == by {
		return nil
	}
	s.manifest.TakenOverBy = by
	return s.writeManifest()
}

func (s *Store) writeManifest() error {
	content, err := json.MarshalIndent(s.manifest, "", "  ")
	if err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(s.dir, manifestName), append(content, '\n'))
}

// create lays out a new store. A crash part-way leaves epoch 0, and it starts over.
func (s *Store) create() error {
	if saved, err := s.readPosition(); err == nil && saved.epoch > 0 {
		return fmt.Errorf("%s holds messages but no %s; restore that file from a copy", s.dir, manifestName)
	}
	if err := s.space.Require(2 * s.manifest.LogSize); err != nil {
		return err
	}
	if err := s.logFiles().Create(); err != nil {
		return err
	}
	if err := s.vault.Write(vault.Change{Key: positionKey, Value: field.Append(nil, stored, &position{})}); err != nil {
		return err
	}
	return errors.Join(s.writeManifest(), disk.SyncDir(filepath.Dir(filepath.Clean(s.dir))))
}
