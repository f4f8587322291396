// Package selector is JMS message selectors, with the byte strings that MQ adds. It does no I/O.
package selector

import (
	"fmt"
	"unicode/utf8"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// The limits. The length is MQ's own, in bytes.
const (
	maxLength  = 10240
	maxNesting = 100
)

// Fields is a message, as a selector sees it.
type Fields interface {
	// Value returns a bool, an int64, a float32, a float64, a string, a [Padded] or a []byte, or
	// nil for what the message does not have.
	Value(identifier string) any
}

// Padded is a text field of fixed length. JMS shows it with its blanks and people write it without,
// so it matches either way.
type Padded string

func (p Padded) String() string { return mq.Trim([]byte(p)) }

// Selector is safe for concurrent use.
type Selector struct{ root expression }

// Matches reports whether the selector is true of a message. It is not if it is false or unknown.
func (s *Selector) Matches(message Fields) bool {
	result, _ := s.root(message).(bool)
	return result
}

// errorAt places a problem by its character, counted from 1.
func errorAt(source string, offset int, problem string) error {
	return fmt.Errorf("at character %d: %s", 1+utf8.RuneCountInString(source[:offset]), problem)
}

// Parse compiles a selector. Its error says at which character the fault is.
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
