package table

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzTableFitsAndStaysText(f *testing.F) {
	f.Add(strings.Repeat("LONG.NAME", 6), "\x1b[2J\r\u202e\xff é "+strings.Repeat("word ", 50))
	f.Fuzz(func(t *testing.T, name, text string) {
		var out strings.Builder
		table := New("A", "B", "C", "D")
		table.Row(name, name, name, text)
		table.Note(text)
		table.Write(&out)
		for line := range strings.SplitSeq(out.String(), "\n") {
			if utf8.RuneCountInString(line) > width || !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) }) {
				t.Fatalf("%q", line)
			}
		}
	})
}
