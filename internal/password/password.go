// Package password makes and checks the hashes of users' passwords.
package password

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/text/unicode/norm"
)

// MaxLength is MQ's, in characters.
const MaxLength = 256

// forBcrypt returns what bcrypt is given: the password itself, or its digest if it is longer than
// the 72 bytes that bcrypt reads.
func forBcrypt(text string) []byte {
	if len(text) <= 72 {
		return []byte(text)
	}
	return fmt.Appendf(nil, "%x", sha256.Sum256([]byte("zmqdr password "+text)))
}

// Hash returns a password's hash, as password_hash takes it.
func Hash(text string) ([]byte, error) {
	text = norm.NFC.String(text)
	if !utf8.ValidString(text) {
		return nil, errors.New("the password is not UTF-8 text")
	}
	if text == "" || utf8.RuneCountInString(text) > MaxLength || strings.ContainsAny(text, "\r\n") {
		return nil, fmt.Errorf("a password is one line of 1 to %d characters", MaxLength)
	}
	return bcrypt.GenerateFromPassword(forBcrypt(text), bcrypt.DefaultCost)
}

// Matches compares a password as text, however its accents are composed. It also tries the bytes as
// they were sent, from which an older hash may have been made.
func Matches(hash, text, sent string) bool {
	forms := slices.Compact([]string{norm.NFC.String(text), text, sent})
	return slices.ContainsFunc(forms, func(form string) bool { return bcrypt.CompareHashAndPassword([]byte(hash), forBcrypt(form)) == nil })
}
