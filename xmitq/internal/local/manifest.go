package local

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

const (
	// formatVersion 2 added the witness, the vault's digest, checksums that are tied to their keys,
	// and pages that share a blob. 3 added each message's place in its queue's order.
	formatVersion = 3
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
	Checksum    uint32    `json:"checksum,omitempty"` // of the rest, from format 2
}

var errBadManifest = errors.New(manifestName + " is damaged")

func (m manifest) checksum() uint32 {
	return seam.Checksum(0, fmt.Appendf(nil, "%d %s %d %d %d %s", m.Format, m.ID, m.Created.Unix(), m.Salt, m.LogSize, m.TakenOverBy))
}

func newManifest(o Options) manifest {
	return manifest{
		Format: formatVersion, ID: cmp.Or(o.Inherit.ID, fmt.Sprintf("%012x", seam.RandomSalt()>>16)),
		Created: cmp.Or(o.Inherit.Created, time.Now().UTC().Truncate(time.Second)), Salt: seam.RandomSalt(), LogSize: o.LogSize,
	}
}

// readManifest fails with [fs.ErrNotExist], with errBadManifest, or for a newer format.
func readManifest(dir string) (m manifest, err error) {
	content, err := os.ReadFile(filepath.Join(dir, manifestName))
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(content, &m)
	switch {
	case m.Format > formatVersion:
		return m, fmt.Errorf("the store in %s has format %d and this version reads up to %d; use a newer zmqdr", dir, m.Format, formatVersion)
	case err != nil || m.Format < 1 || m.ID == "" || m.LogSize <= 0 || (m.Format > 1 || m.Checksum != 0) && m.Checksum != m.checksum():
		return m, errBadManifest
	}
	return m, nil
}

// opensFor refuses a store that another has taken over, and a takeover of one's own.
func (m manifest) opensFor(dir, takeOverFor string) error {
	switch {
	case m.ID == takeOverFor:
		return fmt.Errorf("the store in %s is this gateway's own, or a copy of it; taking it over would deliver its messages twice", dir)
	case m.TakenOverBy != "" && m.TakenOverBy != takeOverFor:
		return fmt.Errorf("the store in %s was taken over by store %s with movemsgs; use an empty data directory", dir, m.TakenOverBy)
	}
	return nil
}

func (m manifest) write(dir string) error {
	m.Checksum = m.checksum()
	content, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(dir, manifestName), append(content, '\n'))
}
