package kafka

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zmqdr/zmqdr/internal/channel/driver"
	"github.com/zmqdr/zmqdr/xmitq"
)

// largestRecord is the most that fits in a request, with the default socket.request.max.bytes.
const largestRecord = 99 << 20

// aboutTopics never creates one. With no names, it asks only about the cluster.
func aboutTopics(names ...string) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics, request.IncludeTopicAuthorizedOperations = []kmsg.MetadataRequestTopic{}, true
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request
}

func (c *conn) describe(name string) (*kmsg.MetadataResponseTopic, error) {
	answer, err := ask(c, c.cluster, aboutTopics(name).RequestWith)
	if err != nil {
		return nil, err
	}
	if len(answer.Topics) != 1 {
		return nil, errors.New("the broker did not describe it")
	}
	return &answer.Topics[0], kerr.ErrorForCode(answer.Topics[0].ErrorCode)
}

// settings are a topic's configs, with the broker's defaults filled in.
type settings map[string]string

func (s settings) number(name string) int {
	n, _ := strconv.Atoi(s[name]) // the broker has checked it
	return n
}

func (c *conn) settingsOf(name string) (settings, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name}}
	answer, err := ask(c, c.cluster, request.RequestWith)
	if err != nil {
		return nil, err
	}
	found := settings{}
	for _, resource := range answer.Resources {
		if err := kerr.ErrorForCode(resource.ErrorCode); err != nil {
			return nil, fmt.Errorf("DescribeConfigs: %w", err)
		}
		for _, config := range resource.Configs {
			if config.Value != nil {
				found[config.Name] = *config.Value
			}
		}
	}
	return found, nil
}

// checkWritable finds, without writing, what would refuse a record or keep it waiting.
func checkWritable(topic *kmsg.MetadataResponseTopic, s settings) error {
	const untold = math.MinInt32
	if rights := topic.AuthorizedOperations; rights != untold && rights&(1<<kmsg.ACLOperationWrite) == 0 {
		return fmt.Errorf("the right to Write is missing: %w", kerr.TopicAuthorizationFailed)
	}
	for _, p := range topic.Partitions {
		switch {
		case p.Leader < 0:
			return fmt.Errorf("partition %d: %w", p.Partition, kerr.LeaderNotAvailable)
		case len(p.ISR) < min(s.number("min.insync.replicas"), len(p.Replicas)):
			return fmt.Errorf("partition %d: %w", p.Partition, kerr.NotEnoughReplicas)
		}
	}
	return nil
}

// inspect returns a topic's settings if it can be written to, and notes its limit on size.
func (c *conn) inspect(name string) (settings, error) {
	topic, err := c.describe(name)
	if err != nil {
		return nil, err
	}
	s, err := c.settingsOf(name)
	if err != nil {
		return nil, err
	}
	limit := largestRecord
	if told := s.number("max.message.bytes"); told > 0 {
		limit = min(told, limit)
	}
	if old, known := c.limits.Swap(name, limit); known && old != limit && c.producer != nil {
		return nil, errors.New("its max.message.bytes has changed, which takes a new connection")
	}
	return s, checkWritable(topic, s)
}

func (c *conn) limitOf(topic string) int {
	if limit, known := c.limits.Load(topic); known {
		return limit.(int)
	}
	return largestRecord
}

func (c *conn) IsOpen(to xmitq.Address) bool {
	return c.open[to.Queue] && to.Queue != c.config.SyncQueue
}

func (c *conn) Open(to xmitq.Address) error {
	if c.IsOpen(to) {
		return nil
	}
	if to.Queue == c.config.SyncQueue { // a reply's address can name any topic
		return classed(to.Queue, fmt.Errorf("it is for markers: %w", kerr.InvalidTopicException))
	}
	_, err := c.inspect(to.Queue)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		err = fmt.Errorf("%w Create it, or correct its name", err) // Kafka's texts end in a full stop
	}
	if err != nil {
		return classed(to.Queue, err)
	}
	c.open[to.Queue] = true
	return nil
}

// markerSettings are those of a marker topic that we create. Compaction spares the newest segment,
// so a small one keeps the topic small.
var markerSettings = [][2]string{{"cleanup.policy", "compact"}, {"unclean.leader.election.enable", "false"}, {"segment.bytes", "16777216"}}

// mendForMarkers returns the change that a topic needs so as to lose no marker, if any.
func (s settings) mendForMarkers() string {
	switch {
	case strings.Contains(s["cleanup.policy"], "delete") && (s.number("retention.ms") >= 0 || s.number("retention.bytes") >= 0):
		return "cleanup.policy=compact"
	case s["unclean.leader.election.enable"] == "true":
		return "unclean.leader.election.enable=false"
	}
	return ""
}

// openSyncTopic creates the marker topic if it is missing, and makes sure that it keeps markers.
func (c *conn) openSyncTopic() error {
	name := c.syncTopic
	if c.open[name] {
		return nil
	}
	s, err := c.inspect(name)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		if err := c.createSyncTopic(); err != nil {
			return err
		}
		err = c.patiently(c.config.Timeout, func() (err error) {
			s, err = c.inspect(name)
			return err
		})
	}
	if err != nil {
		return c.markerError(err)
	}
	if mend := s.mendForMarkers(); mend != "" {
		return fmt.Errorf("%w %s: its settings could lose a marker; run kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config %s",
			driver.ErrSyncQueue, name, c.identity.Address, name, mend)
	}
	c.open[name] = true
	return nil
}

func (c *conn) createSyncTopic() error {
	cluster, err := ask(c, c.cluster, aboutTopics().RequestWith)
	if err != nil {
		return c.markerError(err)
	}
	topic := kmsg.CreateTopicsRequestTopic{Topic: c.syncTopic, NumPartitions: 1, ReplicationFactor: int16(min(len(cluster.Brokers), 3))}
	command := fmt.Sprintf("kafka-topics.sh --bootstrap-server %s --create --topic %s --partitions 1 --replication-factor %d",
		c.identity.Address, topic.Topic, topic.ReplicationFactor)
	for _, setting := range markerSettings {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: setting[0], Value: &setting[1]})
		command += " --config " + setting[0] + "=" + setting[1]
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	answer, err := ask(c, c.cluster, request.RequestWith)
	if err != nil {
		return c.markerError(err)
	}
	for _, created := range answer.Topics {
		if err := kerr.ErrorForCode(created.ErrorCode); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("%w %s: it cannot be created: %w; run %s, or write sync_queue: none to deliver at least once", driver.ErrSyncQueue, topic.Topic, err, command)
		}
	}
	return nil
}

// markerError ends the connection, so that no message takes the blame for its batch's marker.
func (c *conn) markerError(err error) error {
	if errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		return fmt.Errorf("%w %s: %s; with kafka-acls.sh, allow the gateway Read, Write and DescribeConfigs on that topic, and Write on transactional ids with the prefix %s",
			driver.ErrSyncQueue, c.syncTopic, err.Error(), idPrefix)
	}
	return broken("marker topic "+c.syncTopic, err)
}
