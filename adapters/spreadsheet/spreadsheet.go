// Package spreadsheet keeps users' text from becoming a formula when a CSV file is opened.
package spreadsheet

import (
	"iter"
	"strings"
	"unicode"
)

// Cell puts an apostrophe before text that a spreadsheet might run, and before text that
// Text would otherwise change. Where ; or a tab parts the columns, a cell starts after those too.
func Cell(text string) string {
	var cell strings.Builder
	for piece := range pieces(text) {
		if isRisky(piece) {
			cell.WriteByte('\'')
		}
		cell.WriteString(piece)
	}
	return cell.String()
}

// Text undoes Cell.
func Text(cell string) string {
	var text strings.Builder
	for piece := range pieces(cell) {
		if rest, guarded := strings.CutPrefix(piece, "'"); guarded && isRisky(rest) {
			piece = rest
		}
		text.WriteString(piece)
	}
	return text.String()
}

// pieces cuts the text after each character that can end a cell.
func pieces(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := text; rest != ""; {
			end := strings.IndexAny(rest, ";\t\r\n") + 1
			if end == 0 {
				end = len(rest)
			}
			if !yield(rest[:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// isRisky looks past what a spreadsheet may trim, and past apostrophes, so that Text can tell them from Cell's.
func isRisky(piece string) bool {
	for _, r := range piece {
		if r != '\'' && r != '"' && !unicode.IsSpace(r) && unicode.IsGraphic(r) {
			return strings.ContainsRune("=+-@＝＋－＠", r)
		}
	}
	return false
}
