package gateway_test

import (
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/stage"
)

// routes has a routed queue RQ whose three targets are down, so that each message stays where it was routed.
func routes(queueKeys, rest string) string {
	return rig.Routes{Addresses: []string{"T1:1414", "T2:1414", "T3:1414"}, Queue: queueKeys, Rest: rest}.String()
}

const withOther = "local_queues: {OTHER: }\n"

func routed(n *stage.Node) [][]string {
	return [][]string{n.Bodies("X1"), n.Bodies("X2"), n.Bodies("X3")}
}

func flags(value int32) func(*mq.Descriptor) { return func(d *mq.Descriptor) { d.MsgFlags = value } }

func inGroup(number, value int32) func(*mq.Descriptor) {
	return func(d *mq.Descriptor) { d.GroupID, d.MsgSeqNumber, d.MsgFlags = mq.ID{1}, number, value }
}

const (
	inAndOut = mq.OpenInputShared | mq.OpenOutput | mq.OpenBrowse | mq.OpenInquire
	inUnit   = mq.PutSyncpoint // the same bit for a get
)

func spi(verb int32, letter byte, content field.Record) *wire.SPI {
	return wire.NewSPI(verb, 1, 0, letter, field.Append(nil, field.Format{BigEndian: true}, content))
}

func put1(c *stage.Caller, object wire.Object, options int32, body string) mq.Reason {
	return c.Do(wire.TypePut1, 0, &wire.Put1{Object: object, Put: *client.NewPut(mq.NewDescriptor(), options, len(body))}, body).Reason
}

func queue(name string) wire.Object { return wire.NewObject(mq.ObjectQueue, name, "") }

func stat(c *stage.Caller) []any {
	s := &wire.Stat{Version: 1}
	c.Do(wire.TypeStat, 0, s, "")
	return []any{int(s.Succeeded), int(s.Failed), s.Reason}
}

func reconnecting(s *stage.Stage, n *stage.Node) *stage.Caller {
	return s.Call(client.Options{Address: n.Address(), ConnectOptions: mq.ConnectReconnect})
}

// warned is a message that was got with a warning.
type warned struct {
	Body   string
	Reason mq.Reason
}

// noted is the code of a notification that is no failure.
type noted int32

// told is what a get tells its application: a body, a [warned] one, the reason for a failure, or a
// [noted] code.
func told(g stage.Got) any {
	switch {
	case g.Note.Code == wire.NoteFailure:
		return mq.Reason(g.Note.Value)
	case g.Note.Code != 0:
		return noted(g.Note.Code)
	case g.Reason != mq.OK:
		return warned{g.Body, g.Reason}
	}
	return g.Body
}

// each lists values for a comparison, with each get as it is [told].
func each(values ...any) []any {
	for i, value := range values {
		if got, is := value.(stage.Got); is {
			values[i] = told(got)
		}
	}
	return values
}
