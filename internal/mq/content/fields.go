package content

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// Value is part of [selector.Fields]. A name with no folder is one of the application's properties.
func (m *Message) Value(name string) any {
	if strings.HasPrefix(name, "JMS") {
		if read := jmsFields[name]; read != nil {
			return read(m)
		}
	}
	for _, prefix := range [...]string{"Root.MQMD.", "JMS_IBM_MQMD_"} {
		if rest, is := strings.CutPrefix(name, prefix); is {
			return descriptorField(m.descriptor, rest)
		}
	}
	if value := m.property("usr." + name); value != nil {
		return value
	}
	return m.property(name)
}

func (m *Message) property(name string) any {
	m.walk()
	switch value := m.properties[name].(type) {
	case int8:
		return int64(value)
	case int16:
		return int64(value)
	case int32:
		return int64(value)
	case float32:
		return float64(value)
	default:
		return value
	}
}

func jmsID(id mq.ID) any {
	if id == (mq.ID{}) {
		return nil
	}
	return "ID:" + hex.EncodeToString(id[:])
}

// orElse returns a property, or without it what the descriptor says.
func (m *Message) orElse(property string, otherwise any) any {
	if value := m.property(property); value != nil {
		return value
	}
	return otherwise
}

// orNumber is orElse for a property that JMS writes as a number with no type.
func (m *Message) orNumber(property string, otherwise any) any {
	if n, err := strconv.ParseInt(fmt.Sprint(m.property(property)), 10, 64); err == nil {
		return n
	}
	return otherwise
}

func inDescriptor(name string) func(*Message) any {
	return func(m *Message) any { return descriptorField(m.descriptor, name) }
}

// jmsFields follow IBM's "Mapping JMS messages onto IBM MQ messages".
var jmsFields = map[string]func(*Message) any{
	"JMSMessageID":     func(m *Message) any { return jmsID(m.descriptor.MsgID) },
	"JMSCorrelationID": func(m *Message) any { return m.orElse("jms.Cid", jmsID(m.descriptor.CorrelID)) },
	"JMSType":          func(m *Message) any { return m.property("mcd.Type") },
	"JMSDestination":   func(m *Message) any { return m.property("jms.Dst") },
	"JMSReplyTo":       func(m *Message) any { return m.property("jms.Rto") },
	"JMSExpiration":    func(m *Message) any { return m.orNumber("jms.Exp", int64(0)) },
	"JMSRedelivered":   func(m *Message) any { return m.descriptor.BackoutCount > 0 },
	"JMSDeliveryMode": func(m *Message) any {
		if m.descriptor.Persistence == mq.Persistent {
			return "PERSISTENT"
		}
		return "NON_PERSISTENT"
	},
	"JMSTimestamp": func(m *Message) any {
		if put, set := m.descriptor.Origin.When(); set {
			return m.orNumber("jms.Tms", put.UnixMilli())
		}
		return m.orNumber("jms.Tms", nil)
	},
	"JMSXDeliveryCount":         func(m *Message) any { return int64(m.descriptor.BackoutCount) + 1 },
	"JMSXGroupID":               func(m *Message) any { return m.orElse("jms.Gid", jmsID(m.descriptor.GroupID)) },
	"JMSXGroupSeq":              func(m *Message) any { return m.orNumber("jms.Seq", int64(m.descriptor.MsgSeqNumber)) },
	"JMS_IBM_Last_Msg_In_Group": func(m *Message) any { return m.descriptor.MsgFlags&mq.FlagLastInGroup != 0 },

	"JMSPriority": inDescriptor("Priority"), "JMSXUserID": inDescriptor("UserIdentifier"), "JMSXAppID": inDescriptor("PutApplName"),
	"JMS_IBM_MsgType": inDescriptor("MsgType"), "JMS_IBM_Feedback": inDescriptor("Feedback"), "JMS_IBM_Format": inDescriptor("Format"),
	"JMS_IBM_PutApplType": inDescriptor("PutApplType"), "JMS_IBM_PutDate": inDescriptor("PutDate"), "JMS_IBM_PutTime": inDescriptor("PutTime"),
	"JMS_IBM_Encoding": inDescriptor("Encoding"),
}

// descriptorField gives text without its padding.
func descriptorField(d *mq.Descriptor, name string) any {
	if read := descriptorFields[name]; read != nil {
		return read(d)
	}
	return nil
}

type descriptor = *mq.Descriptor

var descriptorFields = map[string]func(descriptor) any{
	"Report":           func(d descriptor) any { return int64(d.Report) },
	"MsgType":          func(d descriptor) any { return int64(d.MsgType) },
	"Expiry":           func(d descriptor) any { return int64(d.Expiry) },
	"Feedback":         func(d descriptor) any { return int64(d.Feedback) },
	"Encoding":         func(d descriptor) any { return int64(d.Encoding) },
	"Priority":         func(d descriptor) any { return int64(d.Priority) },
	"Persistence":      func(d descriptor) any { return int64(d.Persistence) },
	"BackoutCount":     func(d descriptor) any { return int64(d.BackoutCount) },
	"MsgSeqNumber":     func(d descriptor) any { return int64(d.MsgSeqNumber) },
	"Offset":           func(d descriptor) any { return int64(d.Offset) },
	"MsgFlags":         func(d descriptor) any { return int64(d.MsgFlags) },
	"OriginalLength":   func(d descriptor) any { return int64(d.OriginalLength) },
	"CodedCharSetId":   func(d descriptor) any { return int64(d.CCSID) },
	"PutApplType":      func(d descriptor) any { return int64(d.Origin.ApplType) },
	"MsgId":            func(d descriptor) any { return d.MsgID[:] },
	"CorrelId":         func(d descriptor) any { return d.CorrelID[:] },
	"GroupId":          func(d descriptor) any { return d.GroupID[:] },
	"AccountingToken":  func(d descriptor) any { return d.Identity.AccountingToken[:] },
	"Format":           func(d descriptor) any { return mq.Trim(d.Format[:]) },
	"ReplyToQ":         func(d descriptor) any { return mq.Trim(d.ReplyToQ[:]) },
	"ReplyToQMgr":      func(d descriptor) any { return mq.Trim(d.ReplyToQMgr[:]) },
	"UserIdentifier":   func(d descriptor) any { return mq.Trim(d.Identity.User[:]) },
	"ApplIdentityData": func(d descriptor) any { return mq.Trim(d.Identity.ApplData[:]) },
	"PutApplName":      func(d descriptor) any { return mq.Trim(d.Origin.ApplName[:]) },
	"PutDate":          func(d descriptor) any { return mq.Trim(d.Origin.Date[:]) },
	"PutTime":          func(d descriptor) any { return mq.Trim(d.Origin.Time[:]) },
	"ApplOriginData":   func(d descriptor) any { return mq.Trim(d.Origin.ApplData[:]) },
}
