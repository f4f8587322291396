package wire

import (
	"fmt"

	"github.com/zmqdr/zmqdr/internal/field"
)

// Type is a segment's type.
type Type byte

// Control segments.
const (
	TypeInitial      Type = 0x01
	TypeStatus       Type = 0x05
	TypeUserID       Type = 0x08
	TypeHeartbeat    Type = 0x09
	TypeCredentials  Type = 0x0A
	TypeSocketAction Type = 0x0C
	TypeDelivery     Type = 0x0D
	TypeDemand       Type = 0x0E
	TypeNotification Type = 0x0F
)

// Calls. Each starts with a [Call], except XA's.
const (
	TypeConnect    Type = 0x81
	TypeDisconnect Type = 0x82
	TypeOpen       Type = 0x83
	TypeClose      Type = 0x84
	TypeGet        Type = 0x85
	TypePut        Type = 0x86
	TypePut1       Type = 0x87
	TypeSet        Type = 0x88
	TypeInquire    Type = 0x89
	TypeCommit     Type = 0x8A
	TypeBackout    Type = 0x8B
	TypeSPI        Type = 0x8C
	TypeStat       Type = 0x8D
	TypeSubscribe  Type = 0x8E
	TypeSubRequest Type = 0x8F

	replyOffset = 0x10
)

var typeNames = map[Type]string{
	TypeInitial: "ID", TypeStatus: "STATUS", TypeUserID: "UID", TypeHeartbeat: "HEARTBEAT", TypeCredentials: "CAUT",
	TypeSocketAction: "SOCKET_ACTION", TypeDelivery: "ASYNC_MESSAGE", TypeDemand: "REQUEST_MESSAGES", TypeNotification: "NOTIFICATION",
	TypeConnect: "MQCONN", TypeDisconnect: "MQDISC", TypeOpen: "MQOPEN", TypeClose: "MQCLOSE", TypeGet: "MQGET",
	TypePut: "MQPUT", TypePut1: "MQPUT1", TypeSet: "MQSET", TypeInquire: "MQINQ", TypeCommit: "MQCMIT", TypeBackout: "MQBACK",
	TypeSPI: "SPI", TypeStat: "MQSTAT", TypeSubscribe: "MQSUB", TypeSubRequest: "MQSUBRQ",
	TypeXAStart: "XA_START", TypeXAEnd: "XA_END", TypeXAOpen: "XA_OPEN", TypeXAClose: "XA_CLOSE", TypeXAPrepare: "XA_PREPARE",
	TypeXACommit: "XA_COMMIT", TypeXARollback: "XA_ROLLBACK", TypeXAForget: "XA_FORGET", TypeXARecover: "XA_RECOVER", TypeXAComplete: "XA_COMPLETE",
}

func (t Type) String() string {
	switch {
	case typeNames[t] != "":
		return typeNames[t]
	case t.IsReply() || (t - replyOffset).IsXA():
		return (t - replyOffset).String() + "_REPLY"
	}
	return fmt.Sprintf("type %02X", byte(t))
}

// IsCall reports whether t is an MQI request.
func (t Type) IsCall() bool { return t >= TypeConnect && t <= TypeSubRequest }

// IsReply reports whether t answers an MQI request.
func (t Type) IsReply() bool { return (t - replyOffset).IsCall() }

// IsXA reports whether t is an XA request.
func (t Type) IsXA() bool { return t >= TypeXAStart && t <= TypeXAComplete }

// CarriesData reports whether message data follows the structures of a t.
func (t Type) CarriesData() bool {
	return t == TypePut || t == TypePut1 || t == TypeGet.Reply() || t == TypeDelivery
}

// Reply is the type that answers t.
func (t Type) Reply() Type { return t + replyOffset }

// Records returns empty records for what a first segment of type t holds before any message data.
func Records(t Type) []field.Record {
	request := t
	if t.IsReply() {
		request -= replyOffset
	}
	body := map[Type]field.Record{
		TypeInitial: &Initial{}, TypeStatus: &Status{}, TypeUserID: &UserID{}, TypeCredentials: &Credentials{},
		TypeSocketAction: &SocketAction{}, TypeDelivery: &Delivery{}, TypeDemand: &Demand{}, TypeNotification: &Notification{},
		TypeConnect: &Connect{}, TypeOpen: &Open{}, TypeGet: &Get{}, TypePut: &Put{}, TypePut1: &Put1{},
		TypeInquire: &Inquire{Answered: t.IsReply()}, TypeSPI: &SPI{}, TypeStat: &Stat{},
	}[request]
	if body == nil {
		body = &Raw{}
	}
	if request.IsCall() {
		return []field.Record{&Call{}, body}
	}
	return []field.Record{body}
}
