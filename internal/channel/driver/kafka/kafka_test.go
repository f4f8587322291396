package kafka

import (
	"fmt"
	"io"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zmqdr/zmqdr/internal/channel/driver"
	"github.com/zmqdr/zmqdr/internal/mq"
)

func TestWhoseFaultAnErrorIs(t *testing.T) {
	for err, want := range map[error]driver.Fault{
		fmt.Errorf("big: %w", kerr.MessageTooLarge): driver.Message,
		kerr.InvalidRecord:                          driver.Message,
		kerr.UnknownTopicOrPartition:                driver.NoDestination,
		kerr.TopicAuthorizationFailed:               driver.Destination,
		kerr.InvalidTimestamp:                       driver.Destination,
		kerr.CorruptMessage:                         driver.Connection,
		kerr.ProducerFenced:                         driver.Connection,
		kerr.TransactionalIDAuthorizationFailed:     driver.Connection,
		kerr.UnknownServerError:                     driver.Connection,
		mq.HostNotAvailable.Because("%w", io.EOF):   driver.Connection,
	} {
		if got := driver.RefusalIn(classed("t", err)).Fault; got != want {
			t.Errorf("%v: got fault %d, want %d", err, got, want)
		}
		if driver.IsRefusal(new(conn).markerError(err)) {
			t.Errorf("%v, for a marker, could be blamed on a message", err)
		}
	}
}

func TestSettingsThatWouldLoseAMarker(t *testing.T) {
	for _, c := range []struct{ policy, retention, unclean, want string }{
		{"compact", "604800000", "false", ""},
		{"delete", "-1", "false", ""},
		{"delete", "604800000", "false", "cleanup.policy=compact"},
		{"compact,delete", "604800000", "false", "cleanup.policy=compact"},
		{"compact", "-1", "true", "unclean.leader.election.enable=false"},
	} {
		s := settings{"cleanup.policy": c.policy, "retention.ms": c.retention, "retention.bytes": "-1", "unclean.leader.election.enable": c.unclean}
		if got := s.mendForMarkers(); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestATopicThatWouldRefuseIsFoundWithoutAWrite(t *testing.T) {
	const untold, write, read = math.MinInt32, 1 << 4, 1 << 3
	for _, c := range []struct {
		rights, leader   int32
		replicas, inSync int
		usable           bool
	}{
		{write, 0, 3, 2, true}, {untold, 0, 1, 1, true},
		{read, 0, 3, 3, false}, {write, -1, 3, 3, false}, {write, 0, 3, 1, false},
	} {
		topic := &kmsg.MetadataResponseTopic{AuthorizedOperations: c.rights, Partitions: []kmsg.MetadataResponseTopicPartition{
			{Leader: c.leader, Replicas: make([]int32, c.replicas), ISR: make([]int32, c.inSync)},
		}}
		err := classed("t", checkWritable(topic, settings{"min.insync.replicas": "2"}))
		if (err == nil) != c.usable || err != nil && driver.RefusalIn(err).Fault != driver.Destination {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestOnlyItsOwnProducersCommitMakesAMarkerTheLatest(t *testing.T) {
	const ours, anothers = 1, 2
	first, second := mq.ID{1}, mq.ID{2}
	var h history
	expect := func(when string, committed mq.ID, isOpen bool) {
		t.Helper()
		if !h.found || h.committed != committed || h.isOpen != isOpen {
			t.Fatalf("%s: got %+v", when, h)
		}
	}
	h.begin(ours, []byte(first.String()+" text"))
	h.end(ours, true)
	h.begin(ours, []byte(second.String()+" text"))
	h.end(anothers, true)
	expect("after another channel's commit", first, true)
	h.end(ours, false)
	h.end(ours, true)
	expect("after an abort, and a commit with no marker", first, false)
	h.begin(ours, nil)
	h.end(ours, true)
	expect("after a tombstone", mq.ID{}, false)
}
