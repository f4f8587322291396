package selector

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// token is a word, a literal or an operator. A keyword's text is in upper case.
type token struct {
	kind  tokenKind
	text  string
	value any // of a literal
	at    int // in bytes
}

type tokenKind int

const (
	end    tokenKind = iota
	symbol           // a keyword or an operator
	identifier
	literal
)

var (
	keywords = []string{"NOT", "AND", "OR", "BETWEEN", "LIKE", "IN", "IS", "ESCAPE", "NULL"}

	bytesPattern    = regexp.MustCompile(`^0[xX]"([0-9A-Fa-f]*)"`)
	floatPattern    = regexp.MustCompile(`^(?:(?:\d+\.\d*|\.\d+)(?:[eE][+-]?\d+)?[fFdD]?|\d+[eE][+-]?\d+[fFdD]?|\d+[fFdD])`)
	integerPattern  = regexp.MustCompile(`^(?:0[xX][0-9A-Fa-f]+|\d+)[lL]?`)
	stringPattern   = regexp.MustCompile(`^'(?:[^']|'')*'`)
	wordPattern     = regexp.MustCompile(`^[\pL\p{Sc}_][\pL\pN\pM\p{Sc}_.]*`)
	operatorPattern = regexp.MustCompile(`^(?:<>|<=|>=|[-+*/=<>(),])`)
)

// scan splits a selector. Its last token is the end.
func scan(source string) (tokens []token, err error) {
	for rest := source; ; {
		rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
		t := token{at: len(source) - len(rest)}
		if rest == "" {
			return append(tokens, t), nil
		}
		length, problem := t.read(rest)
		if problem != "" {
			return nil, errorAt(source, t.at, problem)
		}
		tokens = append(tokens, t)
		rest = rest[length:]
	}
}

// read fills in the token at the start of rest, and returns its length.
func (t *token) read(rest string) (length int, problem string) {
	var err error
	found := func(pattern *regexp.Regexp) bool { t.text = pattern.FindString(rest); return t.text != "" }
	t.kind = literal
	switch {
	case found(stringPattern):
		t.value = strings.ReplaceAll(t.text[1:len(t.text)-1], "''", "'")
	case found(bytesPattern):
		t.value, err = hex.DecodeString(t.text[3 : len(t.text)-1])
	case found(floatPattern):
		t.value, err = parseFloat(t.text)
	case found(integerPattern):
		// As in Java, 0x is hexadecimal and a leading 0 octal. 2^63 wraps, so that a minus before
		// it gives the least number.
		var n uint64
		if n, err = strconv.ParseUint(strings.TrimRight(t.text, "lL"), 0, 64); n > 1<<63 && t.text[0] != '0' {
			err = strconv.ErrRange
		}
		t.value = int64(n)
	case found(operatorPattern):
		t.kind = symbol
	case found(wordPattern):
		length = len(t.text)
		switch word := strings.ToUpper(t.text); {
		case slices.Contains(keywords, word):
			t.kind, t.text = symbol, word
		case word == "TRUE" || word == "FALSE":
			t.value = word == "TRUE"
		default:
			t.kind = identifier
		}
		return length, ""
	default:
		return 0, whyUnreadable(rest)
	}
	if err != nil {
		return 0, t.text + " is out of range, or is not a whole number of bytes"
	}
	return len(t.text), ""
}

// parseFloat keeps 1.1f a float32, since as a float64 it would not equal a property of that value.
func parseFloat(text string) (any, error) {
	if digits := strings.TrimRight(text, "fF"); digits != text {
		f, err := strconv.ParseFloat(digits, 32)
		return float32(f), err
	}
	return strconv.ParseFloat(strings.TrimRight(text, "dD"), 64)
}

func whyUnreadable(rest string) string {
	switch first, _ := utf8.DecodeRuneInString(rest); first {
	case '\'':
		return "this string has no closing quote"
	case '"', '‘', '’', '“', '”':
		return "write a string in plain single quotes, as 'EU'"
	case '!':
		return "write <> for unequal, and NOT to negate"
	case '&', '|':
		return "write AND or OR"
	default:
		return fmt.Sprintf("%q cannot stand here", first)
	}
}
