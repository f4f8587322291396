package remote

import (
	"math/rand/v2"
	"time"
)

// The first and the longest wait between attempts to connect.
const (
	FirstRetry   = 50 * time.Millisecond
	LongestRetry = time.Second
)

// Connections that stay down retry on a beat, since waking the process costs more than a refusal.
// Each process has its own phase, so that a fleet does not retry in step.
const retryBeat = LongestRetry / 4

var retryPhase = rand.N(retryBeat)

// Backoff doubles a wait up to [LongestRetry]. The zero value starts afresh.
type Backoff struct{ last time.Duration }

// Next returns the wait after one more failure.
func (b *Backoff) Next(now time.Time) time.Duration {
	b.last = min(max(2*b.last, FirstRetry), LongestRetry)
	if b.last < LongestRetry {
		return b.last - rand.N(b.last/4)
	}
	return b.last - (time.Duration(now.UnixNano())+retryPhase)%retryBeat
}
