package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFailedReplaceLeavesTheOldFileAndNothingElse(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, WriteFile(path, []byte("old")))
	err := Replace(path, func(f *os.File) error { _, _ = f.WriteString("half"); return io.ErrShortWrite })
	content, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(filepath.Dir(path)); !errors.Is(err, io.ErrShortWrite) || string(content) != "old" || len(files) != 1 {
		t.Error(err, string(content), files)
	}
}

func TestTheLockHoldsAgainstBothFormats(t *testing.T) {
	dir := t.TempDir()
	inner := filepath.Join(dir, "inner")
	first, err := TakeLock(dir, inner)
	must(t, err)
	must(t, errors.Join(os.Mkdir(inner, 0o700), first.Sign()))
	for _, path := range []string{first.path(), inner} { // what a gateway of format 1 locks
		f, err := os.Open(path)
		must(t, err)
		if err := errors.Join(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), f.Close()); !errors.Is(err, syscall.EWOULDBLOCK) {
			t.Error(path, err)
		}
	}
	if _, err := TakeLock(dir, inner); !errors.Is(err, seam.ErrLocked) || !strings.Contains(err.Error(), fmt.Sprint("process ", os.Getpid())) {
		t.Error(err)
	}
	must(t, first.Release())
	second, err := TakeLock(dir, inner)
	must(t, err)
	must(t, second.Release())
}

func TestWhatIsAdmitted(t *testing.T) {
	const mebibyte = 1 << 20
	for _, c := range []struct {
		free, floor, owed           int64
		reserve, replacement, wants bool
	}{
		{free: 100, floor: 60, wants: true},
		{free: 100, floor: 60, owed: 50},
		{free: 40, floor: 60, replacement: true, wants: true},
		{free: 29, floor: 60, replacement: true},
		{free: 20, floor: 1, reserve: true, wants: true},
		{free: 20, floor: 1}, // with the reserve spent, the working room must stay
	} {
		s := &Space{floor: c.floor * mebibyte}
		s.free.Store(c.free * mebibyte)
		s.hasReserve.Store(c.reserve)
		if err := s.Admit(c.owed*mebibyte, c.replacement); (err == nil) != c.wants {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestTheReserveIsSpentAndRestored(t *testing.T) {
	s, err := NewSpace(t.TempDir(), 1)
	must(t, err)
	reserved := func() bool { _, err := os.Stat(s.reservePath()); return err == nil }
	must(t, errors.Join(s.Refresh(), s.Require(1)))
	before := reserved()
	err = s.Require(1 << 60)
	after := reserved()
	if must(t, s.Refresh()); !before || after || !errors.Is(err, seam.ErrNoSpace) || !reserved() {
		t.Error(before, after, err, reserved())
	}
}
