package disk

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/zmqdr/zmqdr/internal/descriptors"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

const (
	reserveSize = 48 << 20
	// margin covers what Badger writes unasked. It writes through memory maps,
	// where a full disk is a fatal signal and not an error.
	margin = 12 << 20
	// workingRoom is what reclaiming needs: the margin, and a copy of one file of the value log.
	// Puts never take it, or nothing could be freed again.
	workingRoom = 32 << 20
	// replacementRoom is the part of that which dead letters may borrow.
	replacementRoom = 2 << 20
)

// Space watches the free space under a directory. It keeps a reserve file,
// which it gives up when the store cannot go on otherwise.
type Space struct {
	dir                          string
	floor                        int64
	free                         atomic.Int64
	hasReserve, lacksDescriptors atomic.Bool
	mu                           sync.Mutex // guards the reserve file
}

// NewSpace watches dir. A floor of 0 means a tenth of the volume, from 32 to 512 MiB.
func NewSpace(dir string, floor int64) (*Space, error) {
	s := &Space{dir: dir, floor: floor}
	total, err := s.measure()
	if floor == 0 {
		s.floor = min(max(total/10, workingRoom), 512<<20)
	}
	return s, err
}

func (s *Space) measure() (total int64, err error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(s.dir, &fs); err != nil {
		return 0, fmt.Errorf("measure free space in %s: %w", s.dir, err)
	}
	block := uint64(fs.Bsize)
	s.free.Store(int64(fs.Bavail * block))
	return int64(fs.Blocks * block), nil
}

func (s *Space) reservePath() string { return filepath.Join(s.dir, "reserve") }

// Free returns the free bytes last measured.
func (s *Space) Free() int64 { return s.free.Load() }

// Admit fails while free space, less what is owed, is below the floor. A replacement may go down to
// workingRoom.
func (s *Space) Admit(owed int64, replacement bool) error {
	floor := s.floor
	if !s.hasReserve.Load() {
		floor = max(floor, workingRoom)
	}
	if replacement {
		floor = min(floor, workingRoom) - replacementRoom
	}
	switch free := max(s.Free()-owed, 0); {
	case free < floor:
		return fmt.Errorf("%w: %d MiB are free in %s, below the floor of %d MiB", seam.ErrNoSpace, free>>20, s.dir, floor>>20)
	case s.lacksDescriptors.Load() && !replacement:
		return fmt.Errorf("%w: the store's files have used up the open file limit; raise ulimit -n", seam.ErrNoSpace)
	}
	return nil
}

// Refresh measures again, and restores the reserve once there is room for it.
func (s *Space) Refresh() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lacksDescriptors.Store(!descriptors.Remain(descriptors.ForBacklog))
	info, err := os.Stat(s.reservePath())
	s.hasReserve.Store(err == nil && info.Size() == reserveSize)
	if _, err := s.measure(); err != nil || s.hasReserve.Load() || s.Free() < s.floor+reserveSize {
		return err
	}
	return allocate(s.reservePath(), reserveSize)
}

// Require fails unless n bytes can be written now. It spends the reserve if it must.
func (s *Space) Require(n int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		if _, err := s.measure(); err != nil || s.Free() >= n+margin {
			return err
		}
		s.hasReserve.Store(false)
		if os.Remove(s.reservePath()) != nil {
			return fmt.Errorf("%w: %d MiB are free in %s; free at least %d MiB", seam.ErrNoSpace, s.Free()>>20, s.dir, (n+margin)>>20+1)
		}
	}
}
