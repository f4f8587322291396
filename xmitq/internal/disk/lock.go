package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ErrLocked means that another process holds the directory.
var ErrLocked = errors.New("is in use")

// Lock takes dir for this process until the returned file is closed or the process ends.
func Lock(dir string) (*os.File, error) {
	f, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		holder, _ := io.ReadAll(io.LimitReader(f, 256))
		_ = f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("the store in %s %w by %s", dir, ErrLocked, holder)
		}
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	// The text only helps the next comer, so a full disk must not stop us here.
	host, _ := os.Hostname()
	n, _ := fmt.Fprintf(f, "process %d on %s", os.Getpid(), host)
	_ = f.Truncate(int64(n))
	return f, nil
}
