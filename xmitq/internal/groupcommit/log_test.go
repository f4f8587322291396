package groupcommit

import (
	"errors"
	"fmt"
	"testing"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// listJournal fails the append that holds "bad".
type listJournal struct {
	seam.Journal
	groups []string
}

func (*listJournal) Cost(size int) int64 { return int64(size) }

func (j *listJournal) Append(generation uint64, records []byte) error {
	if string(records) == "bad" {
		return errors.New("the disk has failed")
	}
	j.groups = append(j.groups, fmt.Sprint(generation, string(records)))
	return nil
}

func add(l *Log, record string) *Group {
	return l.Append(func(b []byte) []byte { return append(b, record...) })
}

func TestWaitingCommitsShareAWriteAndAGenerationEndsEmpty(t *testing.T) {
	journal := &listJournal{}
	l := Start(journal, 1, nil)
	add(l, "a")
	add(l, "b")
	ended, _ := l.Turn()
	err := add(l, "c").Wait()
	l.Close()
	if got := fmt.Sprint(journal.groups, ended, l.Used(), err); got != "[1ab 1 2c] 1 1 <nil>" {
		t.Error(got)
	}
}

func TestNothingIsAcknowledgedAfterAFailedWrite(t *testing.T) {
	journal, failures := &listJournal{}, 0
	l := Start(journal, 1, func(error) { failures++ })
	var acknowledged []bool
	for _, record := range []string{"fine", "bad", "fine"} {
		acknowledged = append(acknowledged, add(l, record).Wait() == nil)
	}
	l.Close()
	if got := fmt.Sprint(acknowledged, journal.groups, l.Durable(), failures); got != "[true false false] [1fine] 1 1" {
		t.Error(got)
	}
}
