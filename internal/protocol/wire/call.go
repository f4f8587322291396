package wire

import (
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// CallLength is the size of a [Call].
const CallLength = 16

// Call is the API header of a request or a reply.
type Call struct {
	// Length is the whole reply's size under a plain header. In a request it is the room for that reply.
	Length int32
	// Completion is a reply's completion code. In an MQCLOSE request it holds the handle's last
	// [Piece.Index].
	Completion int32
	Reason     mq.Reason
	Handle     int32
}

// Fields lists the API header's layout.
func (a *Call) Fields(c *field.Codec) {
	c.BigInt32(&a.Length)
	c.Int32(&a.Completion, (*int32)(&a.Reason), &a.Handle)
}

// Outcome returns the API header of a reply.
func Outcome(handle int32, failure, warning mq.Reason) *Call {
	switch {
	case failure != mq.OK:
		return &Call{Completion: mq.Failed, Reason: failure, Handle: handle}
	case warning != mq.OK:
		return &Call{Completion: mq.Warning, Reason: warning, Handle: handle}
	}
	return &Call{Handle: handle}
}

// Connect is MQCONN's body. Its size varies with the level, and a reply has the request's.
type Connect struct {
	QMgr            mq.Name
	ApplName        [28]byte
	ApplType        int32
	AccountingToken [32]byte
	Flags, Options  int32

	HasFCNO            bool
	Version, FCNOFlags int32
	ConnectionID       mq.ID // in the reply
	Rest               Raw
}

// NewConnect returns the request that IBM's client makes on the agreed terms.
func NewConnect(qmgr, application string, agreed *Initial) *Connect {
	const java, connectX, wantsTag = 28, 7, 0x200000
	c := &Connect{QMgr: mq.NameOf(qmgr), ApplType: java, Flags: connectX, HasFCNO: true}
	mq.Pad(c.ApplName[:], application)
	size := 472
	c.Version = 4
	switch level := agreed.Level; {
	case level < 12:
		c.Version, size = 1, 260
	case level < 14:
		c.Version, size = 2, 332
	case level < 15:
		c.Version, size = 3, 460
	}
	const before, optionalAt = 156, 392
	c.Rest = make(Raw, size-before)
	if c.Version >= 3 {
		copy(c.Rest[optionalAt-before:], "\xff\xff\xff\xff")
	}
	if c.Version >= 3 && agreed.Capabilities[2]&CapConnectionTag != 0 {
		c.Options = wantsTag
	}
	return c
}

// Fields lists the CONN and the FCNO after it.
func (n *Connect) Fields(c *field.Codec) {
	c.Text(n.QMgr[:])
	c.Text(n.ApplName[:])
	c.Int32(&n.ApplType)
	c.Bytes(n.AccountingToken[:])
	c.Int32(&n.Flags, &n.Options)
	if c.OptionalTag(&n.HasFCNO, "FCNO") {
		c.Int32(&n.Version, &n.FCNOFlags)
		c.Bytes(n.ConnectionID[:])
	}
	n.Rest.Fields(c)
}

// The connection tag, as an offset into Connect.Rest. A JMS session repeats the one that its
// connection was given, and so does a reconnection.
const (
	tagAt, tagLength = 104, 128
	tagPrefix        = "MQCT"
)

// HasTag reports whether the request is of a version that has room for one.
func (n *Connect) HasTag() bool { return len(n.Rest) >= tagAt+tagLength }

// Accept turns the request into its reply. The tag that it gives holds family.
func (n *Connect) Accept(id, family mq.ID) {
	n.ConnectionID, n.FCNOFlags = id, 1
	clear(n.Rest)
	if n.HasTag() {
		n.Version, n.FCNOFlags = 3, 5
		copy(n.Rest[tagAt:], tagPrefix+family.String())
	}
}

// Family returns the family in a request's tag, or zero.
func (n *Connect) Family() (family mq.ID) {
	if n.HasTag() {
		_ = family.UnmarshalText(n.Rest[tagAt+len(tagPrefix):][:2*len(family)]) // another's tag names nobody here
	}
	return family
}

// IsReconnection reports whether the request names an earlier connection. IBM's client ends it with
// part of that one's id.
func (n *Connect) IsReconnection() bool {
	const length = 20
	return len(n.Rest) >= length && [length]byte(n.Rest[len(n.Rest)-length:]) != [length]byte{}
}

// Close is MQCLOSE's request.
type Close struct{ Options int32 }

// Fields lists the options.
func (l *Close) Fields(c *field.Codec) { c.Int32(&l.Options) }

// Inquire is MQINQ's body. A reply has the integers in selector order, then the text.
type Inquire struct {
	IntCount, TextLength int32
	Selectors            []int32
	Answered             bool
	Ints                 []int32
	Text                 []byte
}

// Fields lists the inquiry's layout.
func (q *Inquire) Fields(c *field.Codec) {
	count, each := int32(len(q.Selectors)), func(n *int32) { c.Int32(n) }
	c.Int32(&count, &q.IntCount, &q.TextLength)
	field.Repeat(c, &q.Selectors, int(count), 4, each)
	if c.Optional(&q.Answered, 1) {
		field.Repeat(c, &q.Ints, int(q.IntCount), 4, each)
		c.TextSlice(&q.Text, int(q.TextLength))
	}
}

// Stat is MQSTAT's body: what became of the asynchronous puts since the last one.
type Stat struct {
	Kind, Version, Completion   int32
	Reason                      mq.Reason // of the first that failed
	Succeeded, Warned, Failed   int32
	ObjectType                  int32
	Queue, QMgr                 mq.Name
	ResolvedQueue, ResolvedQMgr mq.Name
	Rest                        Raw
}

// Add counts other's puts too, and keeps the first outcome of the worst kind.
func (s *Stat) Add(other *Stat) {
	s.Succeeded += other.Succeeded
	s.Warned += other.Warned
	s.Failed += other.Failed
	if other.Completion > s.Completion {
		s.Completion, s.Reason, s.ObjectType = other.Completion, other.Reason, other.ObjectType
		s.Queue, s.QMgr, s.ResolvedQueue, s.ResolvedQMgr = other.Queue, other.QMgr, other.ResolvedQueue, other.ResolvedQMgr
	}
}

// Fields lists the kind of status and the MQSTS.
func (s *Stat) Fields(c *field.Codec) {
	c.Int32(&s.Kind)
	c.Tag("STAT")
	c.Int32(&s.Version, &s.Completion, (*int32)(&s.Reason), &s.Succeeded, &s.Warned, &s.Failed, &s.ObjectType)
	for _, name := range []*mq.Name{&s.Queue, &s.QMgr, &s.ResolvedQueue, &s.ResolvedQMgr} {
		c.Text(name[:])
	}
	s.Rest.Fields(c)
}
