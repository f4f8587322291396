package vault

import (
	"fmt"
	"slices"
	"sync"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// groupBytes is the most that several writes may hold together. A transaction goes into one
// file of the value log, and reclaiming a file needs room for a copy of it.
const groupBytes = 4 << 20

// write is one call of [Vault.Write].
type write struct {
	changes []seam.Change
	size    int64
	outcome chan error
}

// waitingWrites lets writes share a transaction, whose three syncs cost as much as writing half a
// mebibyte.
type waitingWrites struct {
	turn   chan struct{} // holds a value while one caller writes for all
	mu     sync.Mutex
	writes []*write
}

func (q *waitingWrites) add(w *write) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.writes = append(q.writes, w)
}

// takeGroup removes the oldest write, however large, and those behind it that fit.
func (q *waitingWrites) takeGroup() []*write {
	q.mu.Lock()
	defer q.mu.Unlock()
	n, size := 0, int64(0)
	for ; n < len(q.writes) && (n == 0 || size+q.writes[n].size <= groupBytes); n++ {
		size += q.writes[n].size
	}
	group := slices.Clone(q.writes[:n])
	q.writes = slices.Delete(q.writes, 0, n)
	return group
}

// Write takes as many transactions as it needs. While it waits, it may make other callers' writes too.
func (v *Vault) Write(changes ...seam.Change) error {
	own := &write{changes: changes, outcome: make(chan error, 1)}
	for _, c := range changes {
		own.size += int64(len(c.Key) + len(c.Value))
	}
	if err := v.space.Require(own.size); err != nil {
		return err
	}
	v.waiting.add(own)
	for {
		select {
		case err := <-own.outcome:
			return err
		case v.waiting.turn <- struct{}{}:
			if len(own.outcome) == 0 {
				v.writeGroup(v.waiting.takeGroup())
			}
			<-v.waiting.turn
		}
	}
}

func (v *Vault) writeGroup(group []*write) {
	var changes []seam.Change
	for _, w := range group {
		changes = append(changes, w.changes...)
	}
	var failure error
	for len(changes) > 0 && failure == nil {
		n, err := v.commit(changes)
		if changes = changes[n:]; err != nil {
			failure = fmt.Errorf("write to Badger: %w", err)
		}
	}
	for _, w := range group {
		w.outcome <- failure
	}
}
