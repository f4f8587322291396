package wire

import (
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// Status codes that end a channel.
const (
	StatusNoChannel          = 0x01
	StatusWrongChannelType   = 0x02
	StatusQMgrEnding         = 0x05
	StatusSecurityFailure    = 0x14
	StatusChannelUnavailable = 0x16
	StatusCipherSpec         = 0x18
	StatusPeerName           = 0x19
	StatusClientCertificate  = 0x1A
	StatusLevel              = 0xF2
)

// Status accepts a segment when it is empty, and otherwise gives a code.
type Status struct {
	HasCode      bool
	Length, Code int32
	Value        Raw
}

// Refusal returns the status that carries code.
func Refusal(code int32) *Status { return &Status{HasCode: true, Length: 8, Code: code} }

// Fields lists the status's layout.
func (s *Status) Fields(c *field.Codec) {
	if c.Optional(&s.HasCode, 8) {
		c.Int32(&s.Length, &s.Code)
		s.Value.Fields(c)
	}
}

// Reason is what an application would be told of the status.
func (s *Status) Reason() mq.Reason {
	switch s.Code {
	case StatusNoChannel:
		return mq.UnknownChannelName
	case StatusWrongChannelType, StatusLevel:
		return mq.ChannelConfigError
	case StatusChannelUnavailable:
		return mq.ChannelNotAvailable
	case StatusSecurityFailure:
		return mq.NotAuthorized
	case StatusCipherSpec, StatusPeerName, StatusClientCertificate:
		return mq.SSLInitializationError
	}
	return mq.QMgrNotAvailable
}

// UserID names the client's operating-system user. In compatibility mode it holds the login instead.
type UserID struct {
	User, Password [12]byte
	HasLong        bool
	LongUser       [64]byte
	securityID     [40]byte
}

// Fields lists the UID's layout.
func (u *UserID) Fields(c *field.Codec) {
	c.Tag("UID ")
	c.Text(u.User[:])
	c.Text(u.Password[:])
	if c.Optional(&u.HasLong, 104) {
		c.Text(u.LongUser[:])
		c.Bytes(u.securityID[:])
	}
}

// Credentials is the CAUT, which carries MQCSP's user and password.
type Credentials struct {
	Type           int32 // 1 is user and password
	User, Password []byte
	Long           bool // from level 17, eight more bytes precede the user
	rooms          [2]int32
	token          [8]byte
}

// NewCredentials returns a login for a protocol level.
func NewCredentials(user, password string, level byte) *Credentials {
	return &Credentials{
		Type: 1, User: []byte(user), Password: []byte(password), Long: level >= 17,
		rooms: [2]int32{int32(len(user)), int32(len(password))},
	}
}

// Fields lists the CAUT's layout, without its padding.
func (a *Credentials) Fields(c *field.Codec) {
	c.ASCIITag("CAUT")
	user, password := int32(len(a.User)), int32(len(a.Password))
	c.Int32(&a.Type, &a.rooms[0], &a.rooms[1], &user, &password)
	if c.Optional(&a.Long, int(user)+int(password)+len(a.token)) {
		c.Bytes(a.token[:])
	}
	c.TextSlice(&a.User, int(user))
	c.TextSlice(&a.Password, int(password))
}

// Socket actions.
const (
	ActionStart   = 1
	ActionEnd     = 2
	ActionStarted = 8
)

// SocketAction starts or ends a conversation.
type SocketAction struct {
	Conversation, Request, Action int32
	Parameters                    [2]int32
}

// Fields lists the socket action's layout.
func (a *SocketAction) Fields(c *field.Codec) {
	c.Int32(&a.Conversation, &a.Request, &a.Action, &a.Parameters[0], &a.Parameters[1])
}
