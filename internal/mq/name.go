// Package mq is IBM MQ's vocabulary: descriptors, names, options, reason codes and character sets.
package mq

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"
)

// Lengths that MQ fixes.
const (
	NameLength        = 48
	ChannelNameLength = 20
	DefaultMaxMessage = 4 << 20
	MaxMessage        = 100 << 20
	MaxPriority       = 9
	DefaultPort       = "1414"
)

// Name is a queue or queue manager name as structures hold it.
type Name [NameLength]byte

// NameOf pads s with blanks.
func NameOf(s string) (n Name) {
	Pad(n[:], s)
	return n
}

func (n Name) String() string { return Trim(n[:]) }

// Pad fills a character field with s and then blanks, cutting s to fit.
func Pad(dst []byte, s string) {
	for i := copy(dst, s); i < len(dst); i++ {
		dst[i] = ' '
	}
}

// Trim returns the text of a character field, which ends at a NUL or in blanks.
func Trim(b []byte) string {
	b, _, _ = bytes.Cut(b, []byte{0})
	return string(bytes.TrimRight(b, " "))
}

// CheckName says why s cannot name an MQ object of at most limit characters.
func CheckName(s string, limit int) error {
	if s == "" {
		return fmt.Errorf("the name is empty; write 1 to %d characters", limit)
	}
	for _, r := range s {
		letterOrDigit := r >= 'A' && r <= 'Z' || r >= 'a' && r <= 'z' || r >= '0' && r <= '9'
		if !letterOrDigit && !strings.ContainsRune("./_%", r) {
			return fmt.Errorf("%q holds %q; MQ names use letters, digits and . / _ %%", s, r)
		}
	}
	if len(s) > limit {
		return fmt.Errorf("%q has %d characters; shorten it to %d", s, len(s), limit)
	}
	return nil
}

// ID is a message, correlation or group id. The zero value is MQ's "none".
type ID [24]byte

// RandomID returns an id that nobody else will make.
func RandomID() (id ID) {
	_, _ = rand.Read(id[:]) // never fails
	return id
}

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText writes the id in hexadecimal.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads 48 hexadecimal digits.
func (id *ID) UnmarshalText(text []byte) error {
	if len(text) != 2*len(id) {
		return fmt.Errorf("id %q must have %d hexadecimal digits", text, 2*len(id))
	}
	_, err := hex.Decode(id[:], text)
	return err
}

// DefineSyncQueue returns the MQSC that defines a sync queue.
func DefineSyncQueue(queue string) string {
	return "DEFINE QLOCAL(" + InMQSC(queue) + ") DEFPSIST(YES) SHARE"
}

// Authorize returns the MQSC that gives the gateway's group rights to a queue.
func Authorize(queue, rights string) string {
	return "SET AUTHREC PROFILE(" + InMQSC(queue) + ") OBJTYPE(QUEUE) GROUP('zmqdr') AUTHADD(" + rights + ")"
}

// InMQSC quotes a name that MQSC would otherwise fold to upper case.
func InMQSC(name string) string {
	if name != strings.ToUpper(name) {
		return "'" + name + "'"
	}
	return name
}

// PolicyQueue is where a client looks for the policies of Advanced Message Security.
const PolicyQueue = "SYSTEM.PROTECTION.POLICY.QUEUE"
