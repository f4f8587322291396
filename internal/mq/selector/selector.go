// Package selector is JMS message selectors, with the byte strings that MQ adds. It does no I/O.
package selector

import (
	"fmt"
	"unicode/utf8"
)

// The limits. The length is MQ's own, in bytes.
const (
	maxLength  = 10240
	maxNesting = 100
)

// Fields is a message, as a selector sees it.
type Fields interface {
	// Value returns a bool, an int64, a float64, a string or a []byte, or nil for what the message does not have.
	Value(identifier string) any
}

// Selector is safe for concurrent use.
type Selector struct{ root expression }

// Matches reports whether the selector is true of a message. It is not if it is false or unknown.
func (s *Selector) Matches(message Fields) bool {
	result, _ := s.root(message).(bool)
	return result
}

// Error is a fault in a selector.
type Error struct {
	Position int // in characters, from 1
	Problem  string
}

func (e *Error) Error() string { return fmt.Sprintf("at character %d: %s", e.Position, e.Problem) }

func errorAt(source string, offset int, problem string) *Error {
	return &Error{1 + utf8.RuneCountInString(source[:offset]), problem}
}

// Parse fails with an [*Error].
func Parse(source string) (*Selector, error) {
	if len(source) > maxLength {
		return nil, errorAt(source, maxLength, fmt.Sprintf("a selector can have %d bytes at most", maxLength))
	}
	tokens, err := scan(source)
	if err != nil {
		return nil, err
	}
	p := &parser{source: source, tokens: tokens}
	root := p.want(boolean, p.disjunction)
	if p.next().kind != end {
		p.fail("AND, OR or the end should come here")
	}
	if p.err != nil {
		return nil, p.err
	}
	return &Selector{root}, nil
}

// IsIdentifier reports whether a selector could use name for a field or a property.
func IsIdentifier(name string) bool {
	tokens, _ := scan(name)
	return len(tokens) == 2 && tokens[0].kind == identifier && tokens[0].text == name
}
