//go:build race

package test

import "os"

// With the race detector, the binary has it too, and a race ends the process.
func init() {
	buildFlags = []string{"-race"}
	_ = os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
}
