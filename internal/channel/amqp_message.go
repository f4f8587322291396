package channel

import (
	"bytes"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/Azure/go-amqp"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/rfh2"
)

// asciiBased are the common character sets in which 7-bit text is also UTF-8.
var asciiBased = []int32{367, 437, 819, 850, 923, 1252, 5348}

// amqpMessage maps a message within what IBM MQ's own AMQP channel accepts:
// no annotations, no uuid or ulong ids, and the address repeated in "to".
func amqpMessage(d mq.Descriptor, body []byte, address string, textAsData bool) (*amqp.Message, error) {
	if d.MsgFlags&(mq.FlagSegment|mq.FlagLastSegment) != 0 {
		return nil, mq.MsgFlagsError.Because("AMQP cannot carry one segment of a message")
	}
	properties, payload, err := rfh2.Strip(&d, body)
	if err != nil {
		return nil, err
	}
	m := &amqp.Message{
		Header:                &amqp.MessageHeader{Durable: d.Persistence == mq.Persistent, Priority: uint8(min(d.Priority, mq.MaxPriority))},
		Properties:            amqpProperties(&d, properties, address),
		ApplicationProperties: map[string]any{},
	}
	if d.Expiry != mq.ExpiryUnlimited {
		const longestTTL = (1<<32 - 1) * time.Millisecond
		m.Header.TTL = min(time.Duration(d.Expiry)*mq.ExpiryUnit, longestTTL)
	}
	for path, value := range properties {
		if name, isUser := strings.CutPrefix(path, "usr."); isUser {
			m.ApplicationProperties[name] = value
		}
	}
	format := mq.Trim(d.Format[:])
	if format == mq.FormatString && isUTF8(payload, d.CCSID) {
		if textAsData {
			m.Data, m.Properties.ContentType = [][]byte{payload}, new("text/plain; charset=utf-8")
		} else {
			m.Value = string(payload)
		}
		return m, nil
	}
	if m.Data = [][]byte{payload}; format != "" {
		m.ApplicationProperties["JMS_IBM_Format"], m.ApplicationProperties["JMS_IBM_Character_Set"] = format, d.CCSID
	}
	return m, nil
}

func isUTF8(text []byte, ccsid int32) bool {
	return ccsid == mq.CCSIDUTF8 && utf8.Valid(text) ||
		slices.Contains(asciiBased, ccsid) && !bytes.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

func amqpProperties(d *mq.Descriptor, header rfh2.Properties, address string) *amqp.MessageProperties {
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
