package remote

import (
	"testing"
	"time"
)

func TestChannelsThatStayDownRetryEachSecondOnOneBeat(t *testing.T) {
	phases := map[int64]bool{}
	for channel := range 50 {
		var b Backoff
		now := time.Unix(1e9, int64(channel)*7e6)
		for range 10 {
			wait := b.Next(now)
			now = now.Add(wait)
			if wait <= 0 || wait > time.Second {
				t.Fatal("a wait of", wait)
			}
		}
		phases[now.UnixNano()%int64(retryBeat)] = true
	}
	if len(phases) != 1 {
		t.Error("moments within a beat at which they wake:", len(phases))
	}
}
