package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zmqdr/zmqdr/internal/channel/driver"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// refusals follows the table of error codes in Kafka's protocol guide. None is [driver.Unclear],
// since the experiment for those writes trial records, which some consumers would see.
var refusals = map[*kerr.Error]driver.Refusal{
	kerr.MessageTooLarge:    {Fault: driver.Message, Reason: mq.MsgTooBigForQ},
	kerr.RecordListTooLarge: {Fault: driver.Message, Reason: mq.MsgTooBigForQ},
	kerr.InvalidRecord:      {Fault: driver.Message, Reason: mq.FormatError}, // as one with no key is, on a compacted topic

	kerr.UnknownTopicOrPartition: {Fault: driver.NoDestination, Reason: mq.UnknownObjectName},
	kerr.UnknownTopicID:          {Fault: driver.NoDestination, Reason: mq.UnknownObjectName},
	kerr.InvalidTopicException:   {Fault: driver.NoDestination, Reason: mq.UnknownObjectName},

	kerr.TopicAuthorizationFailed:     {Fault: driver.Destination, Reason: mq.NotAuthorized},
	kerr.LeaderNotAvailable:           {Fault: driver.Destination},
	kerr.NotEnoughReplicas:            {Fault: driver.Destination},
	kerr.NotEnoughReplicasAfterAppend: {Fault: driver.Destination},
	kerr.InvalidTimestamp:             {Fault: driver.Destination}, // it is our clock's, and not the message's
	kerr.PolicyViolation:              {Fault: driver.Destination},
	kerr.UnsupportedForMessageFormat:  {Fault: driver.Destination},
}

// classed makes a refusal of an error that is the fault of a topic or of a record for it.
func classed(topic string, err error) error {
	code, _ := errors.AsType[*kerr.Error](err)
	if refusal, is := refusals[code]; is {
		return refusal.Because("topic %s: %w", topic, err)
	}
	return broken("topic "+topic, err)
}

// broken makes an error the connection's fault. It keeps only the text, since the reason code
// inside a failure to open a socket would pass for a refusal.
func broken(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s", what, err.Error())
}
