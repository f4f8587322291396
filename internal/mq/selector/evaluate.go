package selector

import "bytes"

// expression gives one of the types that [Fields] does. nil is JMS's NULL, and the "unknown" of its three-valued logic.
type expression func(Fields) any

func constant(value any) expression { return func(Fields) any { return value } }

func not(operand expression) expression {
	return func(m Fields) any {
		if value, known := operand(m).(bool); known {
			return !value
		}
		return nil
	}
}

func logic(operator string, a, b expression) expression {
	return func(m Fields) any { return combine(operator == "OR", a(m), func() any { return b(m) }) }
}

// combine gives the decisive value if either side has it: true for OR, and false for AND.
func combine(decisive bool, a any, second func() any) any {
	left, leftKnown := a.(bool)
	if leftKnown && left == decisive {
		return decisive
	}
	if right, known := second().(bool); known && (right == decisive || leftKnown) {
		return right
	}
	return nil
}

func asFloat(value any) (float64, bool) {
	if n, whole := value.(int64); whole {
		return float64(n), true
	}
	f, is := value.(float64)
	return f, is
}

// arithmetic is Java's, but that dividing a whole number by zero is unknown.
func arithmetic(operator string, a, b expression) expression {
	return func(m Fields) any {
		x, y := a(m), b(m)
		i, wholeX := x.(int64)
		j, wholeY := y.(int64)
		f, numberX := asFloat(x)
		g, numberY := asFloat(y)
		switch {
		case !numberX || !numberY, wholeX && wholeY && j == 0 && operator == "/":
			return nil
		case wholeX && wholeY:
			return calculate(operator, i, j)
		}
		return calculate(operator, f, g)
	}
}

func calculate[T int64 | float64](operator string, x, y T) T {
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	}
	return x / y
}

func compare(operator string, a, b expression) expression {
	return func(m Fields) any { return relate(operator, a(m), b(m)) }
}

// relate is false of unlike types, whatever the operator. Only numbers have an order.
func relate(operator string, x, y any) any {
	if x == nil || y == nil {
		return nil
	}
	i, wholeX := x.(int64)
	j, wholeY := y.(int64)
	f, numberX := asFloat(x)
	g, numberY := asFloat(y)
	switch {
	case wholeX && wholeY:
		return order(operator, i, j)
	case numberX && numberY:
		return order(operator, f, g)
	case kindOf(x) != kindOf(y) || operator != "=" && operator != "<>":
		return false
	case kindOf(x) == byteString:
		return bytes.Equal(x.([]byte), y.([]byte)) == (operator == "=")
	}
	return (x == y) == (operator == "=")
}

func order[T int64 | float64](operator string, x, y T) bool {
	switch operator {
	case "=":
		return x == y
	case "<>":
		return x != y
	case "<":
		return x < y
	case "<=":
		return x <= y
	case ">":
		return x > y
	}
	return x >= y
}

func between(operand, low, high expression, negated bool) expression {
	toLow, toHigh := ">=", "<="
	if negated {
		toLow, toHigh = "<", ">"
	}
	return func(m Fields) any {
		value := operand(m)
		return combine(negated, relate(toLow, value, low(m)), func() any { return relate(toHigh, value, high(m)) })
	}
}

func ofString(operand expression, negated bool, holds func(string) bool) expression {
	return func(m Fields) any {
		switch value := operand(m).(type) {
		case nil:
			return nil
		case string:
			return holds(value) != negated
		}
		return false
	}
}
