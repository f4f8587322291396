// Package table lays text out for a terminal of 100 columns. Whatever it is given stays text there.
package table

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	width = 100
	gap   = "  "
)

// Plain writes control characters and invalid bytes as escapes.
func Plain(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return b.String()
}

// Paragraph writes text wrapped, each line after indent.
func Paragraph(w io.Writer, indent, text string) {
	for _, line := range wrap(Plain(text), width-len(indent)) {
		fmt.Fprintln(w, indent+line)
	}
}

// wrap breaks at a space where there is one.
func wrap(text string, width int) (lines []string) {
	rest := []rune(text)
	for len(rest) > width {
		cut := width
		for cut > 0 && rest[cut] != ' ' {
			cut--
		}
		next := cut + 1 // past the space
		if cut == 0 {
			cut, next = width, width
		}
		lines = append(lines, string(rest[:cut]))
		rest = rest[next:]
	}
	return append(lines, string(rest))
}

// Table is rows under headings. Cells that do not fit go on over more lines.
type Table struct {
	rows []row
}

type row struct {
	cells []string
	notes []string
}

// New starts a table.
func New(headings ...string) *Table { return &Table{rows: []row{{cells: headings}}} }

// Row adds a row.
func (t *Table) Row(cells ...any) {
	var r row
	for _, cell := range cells {
		r.cells = append(r.cells, Plain(fmt.Sprint(cell)))
	}
	t.rows = append(t.rows, r)
}

// Note adds a paragraph under the last row, unless text is empty.
func (t *Table) Note(text string) {
	if text != "" {
		last := &t.rows[len(t.rows)-1]
		last.notes = append(last.notes, text)
	}
}

// Write writes the table, unless it has no rows.
func (t *Table) Write(w io.Writer) {
	if len(t.rows) == 1 {
		return
	}
	widths := t.widths()
	for _, r := range t.rows {
		columns := make([][]string, len(widths))
		height := 0
		for i, cell := range r.cells {
			columns[i] = wrap(cell, widths[i])
			height = max(height, len(columns[i]))
		}
		for n := range height {
			var line strings.Builder
			for i, column := range columns {
				fmt.Fprintf(&line, "%-*s"+gap, widths[i], append(column, make([]string, height)...)[n])
			}
			fmt.Fprintln(w, strings.TrimRight(line.String(), " "))
		}
		for _, note := range r.notes {
			Paragraph(w, "    ", note)
		}
	}
}

// widths takes from the widest column until all fit.
func (t *Table) widths() []int {
	widths := make([]int, len(t.rows[0].cells))
	total := len(gap) * (len(widths) - 1)
	for i := range widths {
		for _, r := range t.rows {
			widths[i] = min(max(widths[i], utf8.RuneCountInString(r.cells[i]), 1), width)
		}
		total += widths[i]
	}
	for ; total > width; total-- {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	return widths
}
