package strict

import (
	"fmt"
	"strings"
)

// fold makes max_depth, Max-Depth and MAXDEPTH one word.
func fold(s string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' || r == '\u00a0' {
			return -1
		}
		return r
	}, strings.ToLower(s))
}

// nearest returns the choice that word is probably a slip for, or "".
func nearest(word string, choices []string) (found string) {
	word = fold(word)
	if len(word) > 100 {
		return ""
	}
	best := len(word)/3 + 2
	for _, choice := range choices {
		folded := fold(choice)
		cost := editDistance(word, folded)
		if len(word) > 3 && strings.Contains(folded, word) {
			cost = min(cost, 2)
		}
		if cost < best {
			found, best = choice, cost
		}
	}
	return found
}

// Suggest tells the user what to write in place of word.
func Suggest(word string, choices []string) string {
	const mostListed = 20
	switch likely := nearest(word, choices); {
	case likely != "":
		return fmt.Sprintf("did you mean %q?", likely)
	case len(choices) == 0 || len(choices) > mostListed:
		return "define it, or correct the name"
	default:
		return "check its indentation, or write one of " + strings.Join(choices, ", ")
	}
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
