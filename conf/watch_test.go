package conf

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestAHalfWrittenFileDoesNotGoLive(t *testing.T) {
	path, now := filepath.Join(t.TempDir(), "routes.yaml"), time.Now()
	writers, live := watchWriters(path), ""
	defer writers.close()
	w := watch{path: path, isBeingWritten: writers.any, changed: func(f *File, err error) { must(t, err); live = strings.Join(names(f.LocalQueues), "") }}
	after := func(pause time.Duration, want string) {
		t.Helper()
		w.look(now)
		now = now.Add(pause)
		w.look(now)
		if live != want {
			t.Fatalf("after %s, %q is live, and %q should be", pause, live, want)
		}
	}
	must(t, os.WriteFile(path, []byte("local_queues:\n A:\n B:\n"), 0o600))
	after(time.Second/2, "AB")
	must(t, os.WriteFile(path, []byte("local_queues:\n A:\n"), 0o600))
	after(time.Second, "AB")
	after(time.Second, "A")
	if runtime.GOOS != "linux" {
		return
	}
	f, err := os.Create(path)
	must(t, err)
	fmt.Fprint(f, "local_queues:\n C:\n")
	after(10*time.Second, "A")
	fmt.Fprint(f, " D:\n")
	must(t, f.Close())
	after(time.Second/2, "CD")
}
