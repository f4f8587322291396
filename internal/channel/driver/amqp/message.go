package amqp

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/convert"
	"github.com/zmqdr/zmqdr/internal/mq/rfh2"
)

// dialect is what differs between brokers.
type dialect struct{ rabbit, textAsData bool }

// message maps a message. But for RabbitMQ, that is within what IBM MQ's own AMQP
// channel accepts: no annotations, no uuid or ulong ids, and the address repeated in "to".
func (broker dialect) message(d mq.Descriptor, body []byte, address string) (*amqp.Message, error) {
	if d.MsgFlags&(mq.FlagSegment|mq.FlagLastSegment) != 0 {
		return nil, mq.MsgFlagsError.Because("AMQP cannot carry one segment of a message")
	}
	properties, payload, err := rfh2.Strip(&d, body)
	if err != nil {
		return nil, err
	}
	m := &amqp.Message{
		Header:                &amqp.MessageHeader{Durable: d.Persistence == mq.Persistent, Priority: uint8(min(d.Priority, mq.MaxPriority))},
		Properties:            propertiesOf(&d, properties, address),
		ApplicationProperties: map[string]any{}, Annotations: amqp.Annotations{},
	}
	// The library leaves out 4, as AMQP's default, and RabbitMQ then takes the priority for 0.
	if m.Header.Priority == 4 {
		m.Annotations["x-basic-priority"] = m.Header.Priority
	}
	setExpiry(m, d.Expiry)
	for path, value := range properties {
		if name, isUser := strings.CutPrefix(path, "usr."); isUser {
			m.ApplicationProperties[name] = value
		}
	}
	if err := broker.setBody(m, &d, properties["mcd.Msd"], payload); err != nil {
		return nil, err
	}
	if !broker.rabbit || len(m.Annotations) == 0 {
		m.Annotations = nil
	}
	withoutData := *m
	withoutData.Data = nil
	if _, err := withoutData.MarshalBinary(); err != nil {
		return nil, mq.RFHStringError.Because("AMQP cannot carry one of its properties or names: %v", err)
	}
	return m, nil
}

// setExpiry gives no ttl where that cannot hold the time, since a shorter one would lose the message.
func setExpiry(m *amqp.Message, expiry int32) {
	const longestTTL = math.MaxUint32 * time.Millisecond // 49.7 days
	switch left := time.Duration(expiry) * mq.ExpiryUnit; {
	case expiry == mq.ExpiryUnlimited:
	case left <= longestTTL:
		m.Header.TTL = left
	default: // RabbitMQ goes by the annotation alone
		m.Properties.AbsoluteExpiryTime = new(time.Now().Add(left))
		m.Annotations["x-basic-expiration"] = fmt.Sprint(left.Milliseconds())
	}
}

// setBody takes the kind of JMS message, if it is one.
func (broker dialect) setBody(m *amqp.Message, d *mq.Descriptor, jmsKind any, payload []byte) error {
	format := mq.Trim(d.Format[:])
	switch isText := format == mq.FormatString && convert.IsUTF8(payload, d.CCSID); {
	case jmsKind == "jms_map", jmsKind == "jms_stream":
		return setElements(m, strings.TrimPrefix(jmsKind.(string), "jms_"), convert.TextOf(d, payload))
	case isText && broker.textAsData:
		m.Data, m.Properties.ContentType = [][]byte{payload}, new("text/plain; charset=utf-8")
	case isText:
		m.Value = string(payload)
	case format != "":
		m.ApplicationProperties["JMS_IBM_Format"], m.ApplicationProperties["JMS_IBM_Character_Set"] = format, d.CCSID
		fallthrough
	default:
		m.Data = [][]byte{payload}
	}
	return nil
}

// setElements gives a map or a stream the body and the annotation that Qpid JMS does.
func setElements(m *amqp.Message, kind, body string) error {
	const jmsType, mapMessage, streamMessage = "x-opt-jms-msg-type", int8(2), int8(4)
	elements, readable := rfh2.Elements(kind, body)
	if !readable {
		return mq.RFHFormatError.Because("its header calls it a JMS %s message, and its body is not one", kind)
	}
	named, values := map[string]any{}, []any{}
	for _, e := range elements {
		named[e.Name], values = e.Value, append(values, e.Value)
	}
	if kind == "map" {
		m.Value, m.Annotations[jmsType] = named, mapMessage
	} else {
		m.Sequence, m.Annotations[jmsType] = [][]any{values}, streamMessage
	}
	return nil
}

func propertiesOf(d *mq.Descriptor, header rfh2.Properties, address string) *amqp.MessageProperties {
	p := &amqp.MessageProperties{MessageID: "ID:" + d.MsgID.String(), To: &address}
	if text, _ := header["jms.Cid"].(string); text != "" {
		p.CorrelationID = text
	} else if d.CorrelID != (mq.ID{}) {
		p.CorrelationID = d.CorrelID[:]
	}
	if text, _ := header["mcd.Type"].(string); text != "" {
		p.Subject = &text
	}
	if queue := d.ReplyToQ.String(); queue != "" {
		p.ReplyTo = &queue
	}
	if when, known := d.Origin.When(); known {
		p.CreationTime = &when
	}
	if d.MsgFlags&mq.FlagInGroup != 0 {
		group, named := header["jms.Gid"].(string)
		if !named {
			group = "ID:" + d.GroupID.String()
		}
		p.GroupID, p.GroupSequence = &group, new(uint32(d.MsgSeqNumber))
	}
	return p
}
