package kafka

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zmqdr/zmqdr/internal/marker"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/plant"
)

// syncQueue keeps one marker: the last committed record with the sender's key, on partition 0.
// Its value is the id in hexadecimal, and then a text for people. A tombstone removes it.
type syncQueue struct{ *conn }

// SyncQueue is part of [driver.Syncer].
func (c *conn) SyncQueue(name string, _ bool) marker.Queue {
	if name != c.syncTopic {
		c.dropProducer()
		c.syncTopic = name
	}
	return syncQueue{c}
}

var (
	errAbsent    = mq.NoMsgAvailable.Because("it is not the latest with its key")
	errStillOpen = errors.New("an earlier transaction has not ended")
)

// Get reads before it fences, so that a stale copy of a store leaves its original alone.
func (q syncQueue) Get(id mq.ID) error {
	if q.producer == nil {
		if err := q.mayBeLatest(id); err != nil {
			return err
		}
		if err := q.fence(); err != nil {
			return err
		}
	}
	if q.producer.marker != id {
		return errAbsent
	}
	q.leave(mq.ID{}, nil)
	return nil
}

func (q syncQueue) Put(id mq.ID, text string) error {
	if q.producer == nil {
		if err := q.fence(); err != nil {
			return err
		}
	}
	q.leave(id, []byte(id.String()+" "+text))
	return nil
}

// leave sets the unit's one record for the marker topic.
func (q syncQueue) leave(id mq.ID, value []byte) {
	others := slices.DeleteFunc(q.unit.unsent, func(r *kgo.Record) bool { return r.Topic == q.syncTopic })
	q.unit.unsent, q.unit.swap = append(others, q.markerRecord(q.from.Name, value)), &id
}

func (q syncQueue) markerRecord(key string, value []byte) *kgo.Record {
	return &kgo.Record{Topic: q.syncTopic, Key: []byte(key), Value: value, Partition: firstPartition}
}

// mayBeLatest fails unless a marker is the latest, or will be if its transaction commits.
//
// A later marker whose transaction is open is from a connection of ours that broke, or from a
// running original. That would commit within the time that a batch is aimed at, so it is given that.
func (q syncQueue) mayBeLatest(id mq.ID) error {
	if err := q.openSyncTopic(); err != nil {
		return err
	}
	var h history
	err := q.patiently(q.config.Timeout/5, func() (err error) {
		if h, err = q.read(0); err == nil && h.isOpen && h.committed == id {
			return errStillOpen
		}
		return err
	})
	switch {
	case err != nil && !errors.Is(err, errStillOpen):
		return q.markerError(err)
	case h.committed == id, h.isOpen && h.open == id:
		return nil
	}
	return errAbsent
}

// fence ends any earlier producer's transaction, and then learns the marker for certain.
func (q syncQueue) fence() error {
	if err := q.openSyncTopic(); err != nil {
		return err
	}
	// A deposed leader may still answer reads, with a log that lacks the latest marker. It cannot
	// take a write, so the offset of this record, which is then aborted, shows how far to read.
	probe := q.markerRecord("probe", nil)
	outcomes, err := q.send(probe)
	if err == nil {
		err = cmp.Or(outcomes[0], q.endTransaction(kgo.TryAbort))
	}
	if err == nil {
		err = q.patiently(q.config.Timeout, func() error {
			h, err := q.read(probe.Offset + 1)
			if err == nil && h.isOpen {
				return errStillOpen
			}
			q.producer.marker = h.committed
			return err
		})
	}
	if err != nil {
		q.dropProducer()
	}
	return q.markerError(err)
}

// read returns the history of the sender's key up to the high watermark, which must have reached
// atLeast. It looks ever further back, since the marker is most often near the end.
func (q syncQueue) read(atLeast int64) (h history, err error) {
	const earliest, latest, firstStretch = -2, -1, 1024
	topic, err := q.describe(q.syncTopic)
	if err != nil {
		return h, err
	}
	start, err := q.offset(earliest)
	if err != nil {
		return h, err
	}
	end, err := q.offset(latest)
	if err != nil {
		return h, err
	}
	if end < atLeast && !plant.Is(plant.StableMarker) {
		return h, kerr.OffsetNotAvailable
	}
	for stretch := int64(firstStretch); ; stretch *= 16 {
		from := max(end-stretch, start)
		h = history{key: q.from.Name}
		if err := q.scan(topic, from, end, h.add); err != nil || h.found || from == start {
			return h, err
		}
	}
}

func (q syncQueue) offset(which int64) (int64, error) {
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = which
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: q.syncTopic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	if plant.Is(plant.StableMarker) {
		request.IsolationLevel = 1
	}
	answer, err := ask(q.conn, q.cluster, request.RequestWith)
	if err != nil {
		return 0, err
	}
	if len(answer.Topics) == 0 || len(answer.Topics[0].Partitions) == 0 {
		return 0, kerr.OffsetNotAvailable
	}
	found := answer.Topics[0].Partitions[0]
	return found.Offset, kerr.ErrorForCode(found.ErrorCode)
}

// scan gives each record between two offsets, committed or not, and the control records too.
func (q syncQueue) scan(topic *kmsg.MetadataResponseTopic, from, end int64, each func(*kgo.Record)) error {
	first := slices.IndexFunc(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Partition == 0 })
	if first < 0 || topic.Partitions[first].Leader < 0 {
		return kerr.LeaderNotAvailable
	}
	leader := q.cluster.Broker(int(topic.Partitions[first].Leader))
	for from < end {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.FetchOffset, partition.PartitionMaxBytes = from, 1<<20
		request := kmsg.NewPtrFetchRequest()
		request.Topics = []kmsg.FetchRequestTopic{{Topic: q.syncTopic, TopicID: topic.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
		answer, err := ask(q.conn, leader, request.RequestWith)
		if err != nil {
			return err
		}
		if len(answer.Topics) == 0 || len(answer.Topics[0].Partitions) == 0 {
			return cmp.Or[error](kerr.ErrorForCode(answer.ErrorCode), kerr.OffsetNotAvailable)
		}
		options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: from, IsolationLevel: kgo.ReadUncommitted()}
		fetched, next := kgo.ProcessFetchPartition(options, &answer.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		if fetched.Err != nil || next <= from {
			return cmp.Or[error](fetched.Err, kerr.OffsetNotAvailable)
		}
		for _, r := range fetched.Records {
			if r.Offset < end {
				each(r)
			}
		}
		from = next
	}
	return nil
}
