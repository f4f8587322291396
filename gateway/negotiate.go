package gateway

import (
	"crypto/rand"
	"slices"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// terms are the gateway's side of a negotiation.
type terms struct {
	qmgr, qmgrID  string
	heartbeat     int32
	sharing       int32
	compression   bool
	secure        bool // the socket is TLS
	needsPassword bool
}

// answer turns a client's proposal into the reply. Each value that it must replace, it flags.
func (t terms) answer(id wire.Initial) wire.Initial {
	id.Errors, id.Refused = [2]byte{}, [3]byte{}
	replace := func(value *int32, ours int32, index int, bit byte) {
		if *value != ours {
			*value, id.Errors[index] = ours, id.Errors[index]|bit
		}
	}
	// We do not know MQ's password protection. TLS turns it off, and so does a lower level.
	level := byte(wire.Level)
	if t.secure {
		id.RefuseProtection()
	} else if t.needsPassword {
		level = wire.LevelPlainPassword
	}
	if id.Level > level {
		id.Level, id.Errors[0] = level, wire.ErrLevel
	}
	replace(&id.MaxTransmission, min(id.MaxTransmission, wire.MaxTransmission), 0, wire.ErrTransmission)
	replace(&id.MaxMessage, min(id.MaxMessage, mq.MaxMessage), 0, wire.ErrMessageSize)
	if id.Heartbeat > 0 {
		replace(&id.Heartbeat, max(id.Heartbeat, t.heartbeat), 0, wire.ErrHeartbeat)
	}
	replace(&id.KeyReset, 0, 1, wire.ErrKeyReset) // Go's TLS does not renegotiate
	id.Sharing = min(id.Sharing, t.sharing)
	// As the captured queue manager does, so that clients take the same paths with us as with it.
	id.Refused[2] = id.Capabilities[2] & wire.CapPlainGet
	id.Capabilities[2] &^= wire.CapPlainGet

	method := byte(wire.CompressNone)
	if i := slices.IndexFunc(id.MessageCompression[:], isZlib); i >= 0 && t.compression {
		method = id.MessageCompression[i]
	}
	if narrow(id.HeaderCompression[:], wire.CompressNone) {
		id.Errors[1] |= wire.ErrHeaderCompression
	}
	if narrow(id.MessageCompression[:], method) {
		id.Errors[1] |= wire.ErrMessageCompression
	}

	id.QMgr, id.QMgrID = mq.NameOf(t.qmgr), mq.NameOf(t.qmgrID)
	mq.Pad(id.Product[:], productID)
	_, _ = rand.Read(id.Random[:]) // never fails
	return id
}

// What a client is told of the queue manager. It decides by these which calls it may make.
const (
	productID    = "MQMM09040300"
	commandLevel = 943
)

func isZlib(method byte) bool { return method == wire.CompressFast || method == wire.CompressHigh }

// narrow leaves one method in a compression list, and reports whether the list offered any other.
func narrow(list []byte, method byte) (changed bool) {
	changed = slices.ContainsFunc(list, func(m byte) bool { return m != method && m != 0xFF })
	wire.Offer(list, method)
	return changed
}
