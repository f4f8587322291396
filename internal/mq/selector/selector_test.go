package selector

import (
	"fmt"
	"strings"
	"testing"
)

type fields map[string]any

func (f fields) Value(name string) any { return f[name] }

var sample = fields{"n": int64(7), "x": 2.5, "s": "it's 50%_ü", "yes": true, "id": []byte{0xAB, 1}, "größe": int64(1)}

// truth tells false from unknown by the selector's negation.
func truth(t *testing.T, source string, m Fields) string {
	t.Helper()
	plain, err := Parse(source)
	negated, err2 := Parse("NOT (" + source + ")")
	if err != nil || err2 != nil {
		t.Fatal(source, err, err2)
	}
	return map[[2]bool]string{{true, false}: "true", {false, true}: "false", {false, false}: "unknown"}[[2]bool{plain.Matches(m), negated.Matches(m)}]
}

func TestThreeValuedLogic(t *testing.T) {
	for want, sources := range map[string][]string{
		"true": {
			"n = 7.0", "n / 2 = 3", "n / 2.0 = 3.5", "1 + 2 * 3 = n", "10 - 2 - 1 = n", "-n < +x", "n = 0x7 and n = 07 AND n = 7L", "x = 25e-1 AND x = 2.5f AND x > .5",
			"n between 7 and 8", "n NOT BETWEEN 8 AND none", "s LIKE 'it''s%'", "s LIKE '%!%!__' ESCAPE '!'", "s NOT LIKE '.*'", "s NOT IN ('a', 'b')", "none IS NULL", "s IS NOT NULL",
			"yes", "yes = TRUE", "none OR yes", "NOT n = 8", `id = 0x"ab01"`, "größe = 1", "-9223372036854775808 < 0", "9007199254740993 > 9007199254740992", "FALSE AND FALSE OR TRUE",
		},
		"false":   {"s = 7", "s <> 7", "n LIKE '7'", "n NOT IN ('7')", "none AND FALSE", "s > x", "s LIKE 'it'", "N IS NOT NULL", "id = s"},
		"unknown": {"none = 1", "none", "n", "NOT none", "none AND yes", "none OR FALSE", "none + 1 > 0", "n / 0 = 1", "none IN ('a')", "none NOT LIKE 'a'", "n BETWEEN 1 AND none", "none = none"},
	} {
		for _, source := range sources {
			if got := truth(t, source, sample); got != want {
				t.Errorf("%s is %s, want %s", source, got, want)
			}
		}
	}
}

func TestErrorsGiveThePosition(t *testing.T) {
	for source, want := range map[string]string{
		"": "1: a name", "é = 'x": "5: this string has no closing", `a = "x"`: "5: write a string in plain single", "a == 1": "4: write a single =", "a != 1": "3: write <>",
		"a = 1 b": "7: AND, OR or the end", "(a = 1": "7: ) should", "a IN ()": "7: a string", "a IN (1)": "7: a string", "a > 'x'": "5: this is a string", "1 + 1": "1: this is a number",
		"a LIKE 'x!' ESCAPE '!'": "8: the pattern ends", "a LIKE 'x' ESCAPE ''": "19: the escape", "a NOT = 1": "7: BETWEEN", "a = 99999999999999999999": "5: 9999", "a = NULL": "5: a name",
		strings.Repeat("(", 200): "102: it nests", strings.Repeat("NOT ", 200): "405: it nests", strings.Repeat("a", 20_000): "10241: a selector can have",
	} {
		if _, err := Parse(source); err == nil || !strings.HasPrefix(err.Error(), "at character "+want) {
			t.Errorf("%.40s: got %v, want %s", source, err, want)
		}
	}
}

// A matcher that backtracked would never finish this.
func TestLikeDoesNotBacktrack(t *testing.T) {
	if got := truth(t, "s LIKE '"+strings.Repeat("%a", 50)+"b'", fields{"s": strings.Repeat("a", 10_000)}); got != "false" {
		t.Error(got)
	}
}

func FuzzSelector(f *testing.F) {
	f.Add(`NOT (n + 1 BETWEEN -x AND 0x1F) OR s LIKE 'a!%_' ESCAPE '!' AND s IN ('a', 'b') AND id <> 0x"00" AND yes IS NULL`)
	f.Fuzz(func(t *testing.T, source string) {
		s, err := Parse(source)
		if err != nil {
			var position int
			if _, unplaced := fmt.Sscanf(err.Error(), "at character %d:", &position); unplaced != nil || position < 1 || position > len(source)+1 {
				t.Fatal("the position is outside the selector:", err)
			}
		} else if negated, err := Parse("NOT (" + source + ")"); err == nil && negated.Matches(sample) && s.Matches(sample) {
			t.Fatal("it and its negation are both true")
		}
	})
}
