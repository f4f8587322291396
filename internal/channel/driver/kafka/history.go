package kafka

import (
	"bytes"
	"encoding/hex"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// history is what a stretch of the marker topic says of one key.
//
// A read_committed consumer stops at the oldest open transaction, which may be another channel's,
// and would take an old marker for the latest. So this follows the transactions itself: each ends
// with its producer's next control record, which compaction keeps for longer than its records.
type history struct {
	key string

	found     bool
	committed mq.ID // zero if it was removed

	isOpen   bool // there is a later marker, whose transaction has not ended
	open     mq.ID
	producer int64
}

// commitKey is the key of the control record that commits: version 0, type 1.
var commitKey = []byte{0, 0, 0, 1}

func (h *history) add(r *kgo.Record) {
	if r.Attrs.IsControl() {
		h.end(r.ProducerID, bytes.Equal(r.Key, commitKey))
	} else if string(r.Key) == h.key {
		h.begin(r.ProducerID, r.Value)
	}
}

func (h *history) begin(producer int64, value []byte) {
	digits, _, _ := bytes.Cut(value, []byte(" "))
	id, _ := hex.AppendDecode(nil, digits) // what is not an id matches no marker
	h.isOpen, h.open, h.producer = true, mq.ID{}, producer
	copy(h.open[:], id)
}

func (h *history) end(producer int64, commits bool) {
	if !h.isOpen || producer != h.producer {
		return
	}
	h.isOpen = false
	if commits {
		h.found, h.committed = true, h.open
	}
}
