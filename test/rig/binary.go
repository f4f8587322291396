package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"

	"github.com/zmqdr/zmqdr/internal/plant"
)

const mainPackage = "github.com/zmqdr/zmqdr/cmd/zmqdr"

var builds string // the folder that Main makes

// Main builds zmqdr, sets binary to its path, runs a package's tests and returns their status.
func Main(tests interface{ Run() int }, binary *string) (status int) {
	var err error
	builds, err = os.MkdirTemp("", "zmqdr-test-")
	if err == nil {
		defer os.RemoveAll(builds)
		*binary, err = build("zmqdr")
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return tests.Run()
}

// build gives the binary the race detector if the tests have it. A race then ends the process.
func build(name string, flags ...string) (path string, err error) {
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = append(flags, "-race")
		_ = os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	}
	path = filepath.Join(builds, name)
	return path, Build(path, mainPackage, append(flags, "-ldflags=-w")...) // without DWARF, it links sooner
}

var planted = sync.OnceValues(func() (string, error) { return build("planted", "-tags=planted") })

// WithBug returns the path of a zmqdr that has a planted bug. It needs [Main].
func WithBug(t T, bug plant.Bug) string {
	t.Helper()
	binary, err := planted()
	Must(t, err)
	script := filepath.Join(t.TempDir(), "zmqdr")
	content := fmt.Appendf(nil, "#!/bin/sh\nZMQDR_PLANT=%s exec %q \"$@\"\n", bug, binary)
	// A child that is forked while the script is open for writing would make it busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	Must(t, os.WriteFile(script, content, 0o700))
	return script
}
