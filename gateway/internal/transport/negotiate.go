package transport

import (
	"cmp"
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
	home          *Manner // or nil
}

// Manner is what a queue manager agrees to that decides how calls are written.
type Manner struct {
	BigEndian    bool    `json:"big_endian"`
	Level        byte    `json:"level"`
	Refused      [3]byte `json:"refused"` // capabilities
	Transmission int32   `json:"transmission"`
	Shares       bool    `json:"shares"` // conversations on a socket
}

// readable is the capabilities whose calls the gateway can read: those that IBM's Java client
// proposes. MQGET on a shared socket is left out because the captured queue manager refuses it, and
// clients should take the same paths with both.
var readable = [3]byte{0x26, 0x51, wire.CapConnectionTag}

// answer turns a client's proposal into the reply. Each value that it must replace, it flags.
func (t *terms) answer(id wire.Initial) wire.Initial {
	id.Errors, id.Refused = [2]byte{}, [3]byte{}
	replace := func(value *int32, ours int32, index int, bit byte) {
		if *value != ours {
			*value = ours
			id.Errors[index] |= bit
		}
	}
	// We do not know MQ's password protection. TLS turns it off, and so does a lower level.
	home := cmp.Or(t.home, &Manner{Level: wire.Level, Transmission: wire.MaxTransmission, Shares: true})
	level := home.Level
	if t.secure {
		id.RefuseProtection()
	} else if t.needsPassword {
		level = min(level, wire.LevelPlainPassword)
	}
	if id.Level > level {
		id.Level, id.Errors[0] = level, wire.ErrLevel
	}
	replace(&id.MaxTransmission, min(id.MaxTransmission, home.Transmission), 0, wire.ErrTransmission)
	replace(&id.MaxMessage, min(id.MaxMessage, mq.MaxMessage), 0, wire.ErrMessageSize)
	if id.Heartbeat > 0 {
		replace(&id.Heartbeat, max(id.Heartbeat, t.heartbeat), 0, wire.ErrHeartbeat)
	}
	replace(&id.KeyReset, 0, 1, wire.ErrKeyReset) // Go's TLS does not renegotiate
	id.Sharing = min(id.Sharing, t.sharing)
	if !home.Shares {
		id.Sharing = 0
	}
	for i, ours := range readable {
		id.Refused[i] = id.Capabilities[i] &^ (ours &^ home.Refused[i])
		id.Capabilities[i] &^= id.Refused[i]
	}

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
	CommandLevel = 943
)

func isZlib(method byte) bool { return method == wire.CompressFast || method == wire.CompressHigh }

// narrow leaves one method in a compression list, and reports whether the list offered any other.
func narrow(list []byte, method byte) (changed bool) {
	changed = slices.ContainsFunc(list, func(m byte) bool { return m != method && m != 0xFF })
	wire.Offer(list, method)
	return changed
}
