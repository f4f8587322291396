package selector

import "bytes"

// expression gives one of the types that [Fields] does. nil is JMS's NULL, and the "unknown" of its
// three-valued logic.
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

// promote gives two numbers one type, as Java does, and a padded field the form of the text that it meets.
func promote(x, y any) (any, any) { return widen(x, y), widen(y, x) }

func widen(value, other any) any {
	_, toDouble := other.(float64)
	_, toFloat := other.(float32)
	switch v := value.(type) {
	case int64:
		if toDouble {
			return float64(v)
		}
		if toFloat {
			return float32(v)
		}
	case float32:
		if toDouble {
			return float64(v)
		}
	case Padded:
		if other == string(v) {
			return other
		}
		return v.String()
	}
	return value
}

// arithmetic is Java's, but that dividing a whole number by zero is unknown.
func arithmetic(operator string, a, b expression) expression {
	return func(m Fields) any {
		x, y := promote(a(m), b(m))
		if x == nil || y == nil || kindOf(x) != number || kindOf(y) != number || y == int64(0) && operator == "/" {
			return nil
		}
		switch x := x.(type) {
		case int64:
			return calculate(operator, x, y.(int64))
		case float32:
			return calculate(operator, x, y.(float32))
		}
		return calculate(operator, x.(float64), y.(float64))
	}
}

func calculate[T int64 | float32 | float64](operator string, x, y T) T {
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
	x, y = promote(x, y)
	if kindOf(x) != kindOf(y) || kindOf(x) != number && operator != "=" && operator != "<>" {
		return false
	}
	switch x := x.(type) {
	case int64:
		return order(operator, x, y.(int64))
	case float32:
		return order(operator, x, y.(float32))
	case float64:
		return order(operator, x, y.(float64))
	case []byte:
		return bytes.Equal(x, y.([]byte)) == (operator == "=")
	}
	return (x == y) == (operator == "=")
}

func order[T int64 | float32 | float64](operator string, x, y T) bool {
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
		case Padded:
			return (holds(value.String()) || holds(string(value))) != negated
		}
		return false
	}
}
