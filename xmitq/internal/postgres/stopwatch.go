package postgres

import (
	"sync/atomic"
	"time"
)

// origin makes a stopwatch's readings monotonic.
var origin = time.Now()

// stopwatch times one write at a time, for any goroutine to read. The zero value is stopped.
type stopwatch struct{ started atomic.Int64 }

func (w *stopwatch) start() { w.started.Store(int64(time.Since(origin))) }

func (w *stopwatch) stop() { w.started.Store(0) }

// elapsed is 0 while it is stopped.
func (w *stopwatch) elapsed() time.Duration {
	started := w.started.Load()
	if started == 0 {
		return 0
	}
	return time.Since(origin) - time.Duration(started)
}
