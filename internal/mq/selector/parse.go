package selector

import (
	"fmt"
	"regexp"
	"slices"
)

// kind is what is known of an expression's type before there is a message.
type kind string

const (
	anyKind    kind = ""
	boolean    kind = "a condition"
	number     kind = "a number"
	text       kind = "a string"
	byteString kind = "a byte string"
)

type typed struct {
	expression
	kind kind
}

// parser has a method for each level of precedence, from the loosest. After an error it reads only the end.
type parser struct {
	source string
	tokens []token
	depth  int
	err    error
}

func (p *parser) next() token { return p.tokens[0] }

func (p *parser) fail(problem string) { p.failAt(p.next(), problem) }

func (p *parser) failAt(t token, problem string) {
	p.tokens = p.tokens[len(p.tokens)-1:]
	if p.err == nil {
		p.err = errorAt(p.source, t.at, problem)
	}
}

// take reads the next token if it is one of some symbols, and returns that or "".
func (p *parser) take(symbols ...string) string {
	t := p.next()
	if t.kind != symbol || !slices.Contains(symbols, t.text) {
		return ""
	}
	p.tokens = p.tokens[1:]
	return t.text
}

func (p *parser) expect(symbol string) {
	if p.take(symbol) == "" {
		p.fail(symbol + " should come here")
	}
}

// want reads an operand that must be of a kind.
func (p *parser) want(k kind, read func() typed) expression {
	first := p.next()
	return p.check(first, read(), k)
}

func (p *parser) check(first token, operand typed, k kind) expression {
	if operand.kind != anyKind && k != anyKind && operand.kind != k {
		p.failAt(first, fmt.Sprintf("this is %s, where %s is needed", operand.kind, k))
	}
	return operand.expression
}

// chain reads operands of one kind that are joined from the left.
func (p *parser) chain(k kind, read func() typed, join func(operator string, a, b expression) expression, operators ...string) typed {
	first := p.next()
	left := read()
	for operator := p.take(operators...); operator != ""; operator = p.take(operators...) {
		left = typed{join(operator, p.check(first, left, k), p.want(k, read)), k}
	}
	return left
}

func (p *parser) nested(read func() typed) typed {
	p.depth++
	if p.depth > maxNesting {
		p.fail(fmt.Sprintf("it nests more than %d deep", maxNesting))
	}
	defer func() { p.depth-- }()
	return read()
}

func (p *parser) disjunction() typed { return p.chain(boolean, p.conjunction, logic, "OR") }
func (p *parser) conjunction() typed { return p.chain(boolean, p.negation, logic, "AND") }
func (p *parser) sum() typed         { return p.chain(number, p.product, arithmetic, "+", "-") }
func (p *parser) product() typed     { return p.chain(number, p.signed, arithmetic, "*", "/") }

func (p *parser) negation() typed {
	if p.take("NOT") == "" {
		return p.comparison()
	}
	return p.nested(func() typed { return typed{not(p.want(boolean, p.negation)), boolean} })
}

func (p *parser) comparison() typed {
	first := p.next()
	left := p.sum()
	switch operator := p.take("=", "<>", "<", "<=", ">", ">=", "IS"); operator {
	case "":
		return p.predicate(first, left)
	case "IS":
		negated := p.take("NOT") != ""
		p.expect("NULL")
		return typed{func(m Fields) any { return (left.expression(m) == nil) != negated }, boolean}
	case "=", "<>":
		return typed{compare(operator, left.expression, p.want(left.kind, p.sum)), boolean}
	default:
		return typed{compare(operator, p.check(first, left, number), p.want(number, p.sum)), boolean}
	}
}

// predicate reads any BETWEEN, IN or LIKE that follows an operand.
func (p *parser) predicate(first token, left typed) typed {
	negated := p.take("NOT") != ""
	switch p.take("BETWEEN", "IN", "LIKE") {
	case "BETWEEN":
		value := p.check(first, left, number)
		low := p.want(number, p.sum)
		p.expect("AND")
		return typed{between(value, low, p.want(number, p.sum), negated), boolean}
	case "IN":
		members := map[string]bool{}
		p.expect("(")
		for len(members) == 0 || p.take(",") != "" {
			members[p.stringLiteral()] = true
		}
		p.expect(")")
		return typed{ofString(p.check(first, left, text), negated, func(s string) bool { return members[s] }), boolean}
	case "LIKE":
		return typed{ofString(p.check(first, left, text), negated, p.pattern().MatchString), boolean}
	}
	if negated {
		p.fail("BETWEEN, IN or LIKE should come here")
	}
	return left
}

func (p *parser) stringLiteral() string {
	value, isString := p.next().value.(string)
	if !isString {
		p.fail("a string in single quotes should come here")
		return ""
	}
	p.tokens = p.tokens[1:]
	return value
}

// pattern turns LIKE's into a regular expression, which Go matches in time that is linear in the string.
func (p *parser) pattern() *regexp.Regexp {
	first := p.next()
	like := p.stringLiteral()
	escape := []rune{-1}
	if p.take("ESCAPE") != "" {
		at := p.next()
		if escape = []rune(p.stringLiteral()); len(escape) != 1 {
			p.failAt(at, "the escape must be one character")
			return nil
		}
	}
	translated := []byte(`(?s)\A`)
	escaped := false
	for _, r := range like {
		switch wildcard := map[rune]string{'%': ".*", '_': "."}[r]; {
		case r == escape[0] && !escaped:
			escaped = true
		case wildcard != "" && !escaped:
			translated = append(translated, wildcard...)
		default:
			translated = append(translated, regexp.QuoteMeta(string(r))...)
			escaped = false
		}
	}
	pattern, err := regexp.Compile(string(translated) + `\z`)
	if escaped || err != nil {
		p.failAt(first, "the pattern ends in its escape, or is too long")
	}
	return pattern
}

func (p *parser) signed() typed {
	sign := p.take("+", "-")
	if sign == "" {
		return p.primary()
	}
	return p.nested(func() typed { return typed{arithmetic(sign, constant(int64(0)), p.want(number, p.signed)), number} })
}

func (p *parser) primary() typed {
	t := p.next()
	switch {
	case p.take("(") != "":
		defer p.expect(")")
		return p.nested(p.disjunction)
	case t.kind == identifier:
		p.tokens = p.tokens[1:]
		return typed{func(m Fields) any { return m.Value(t.text) }, anyKind}
	case t.kind == literal:
		p.tokens = p.tokens[1:]
		return typed{constant(t.value), kindOf(t.value)}
	case t.text == "=":
		p.fail("write a single = for equal")
	}
	p.fail("a name, a value or ( should come here")
	return typed{}
}

func kindOf(value any) kind {
	switch value.(type) {
	case bool:
		return boolean
	case string, Padded:
		return text
	case []byte:
		return byteString
	}
	return number
}
