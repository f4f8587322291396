package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// Lock is a directory that this process holds, until Release or its end.
//
// The lock that counts is on the directory itself, which nobody can remove from under its holder.
// The file named lock, and the directory inside, are held too because those are what format 1's
// gateways lock.
type Lock struct {
	dir, inner string
	held       map[string]*os.File
}

// TakeLock locks dir. It creates and changes nothing.
func TakeLock(dir, inner string) (*Lock, error) {
	l := &Lock{dir: dir, inner: inner, held: map[string]*os.File{}}
	if err := l.takeAll(); err != nil {
		return nil, errors.Join(err, l.Release())
	}
	return l, nil
}

func (l *Lock) path() string { return filepath.Join(l.dir, "lock") }

func (l *Lock) takeAll() error {
	for _, path := range []string{l.dir, l.path(), l.inner} {
		if l.holds(path) {
			continue
		}
		f, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) && path != l.dir {
			continue
		}
		if err != nil {
			return err
		}
		_ = l.held[path].Close() // one that was removed, if any
		l.held[path] = f
		err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if errors.Is(err, unix.EWOULDBLOCK) {
			holder, _ := os.ReadFile(l.path())
			return fmt.Errorf("the store in %s %w by %.256s", l.dir, seam.ErrLocked, cmp.Or(string(holder), "another process"))
		}
		if err != nil {
			return fmt.Errorf("lock %s: %w", l.dir, err)
		}
	}
	return nil
}

func (l *Lock) holds(path string) bool {
	held, err := l.held[path].Stat()
	now, _ := os.Stat(path)
	return err == nil && os.SameFile(held, now)
}

// Sign names this process in the file lock, and locks what has been created since TakeLock.
func (l *Lock) Sign() error {
	host, _ := os.Hostname()
	// The text only helps the next comer, so a full disk must not stop us here.
	_ = os.WriteFile(l.path(), fmt.Appendf(nil, "process %d on %s", os.Getpid(), host), 0o600)
	return l.takeAll()
}

// Release unlocks.
func (l *Lock) Release() (err error) {
	for _, f := range l.held {
		err = errors.Join(err, f.Close())
	}
	return err
}
