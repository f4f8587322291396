package mq

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/zmqdr/zmqdr/internal/field"
)

// Coded character set ids.
const (
	CCSIDLatin1 = 819
	CCSIDUTF8   = 1208
)

var ebcdic = map[int32]*field.Charset{
	37:   charsetOf(charmap.CodePage037, nil),
	1047: charsetOf(charmap.CodePage1047, nil),
	// x/text lacks 500, which differs from 37 at these bytes only.
	500: charsetOf(charmap.CodePage037, map[byte]rune{
		0x4A: '[', 0x4F: '!', 0x5A: ']', 0x5F: '^', 0xB0: '¢', 0xBA: '¬', 0xBB: '|',
	}),
}

func charsetOf(page *charmap.Charmap, except map[byte]rune) *field.Charset {
	var set field.Charset
	for i := range 256 {
		r, differs := except[byte(i)]
		if !differs {
			r = page.DecodeByte(byte(i))
		}
		set.ToLatin1[i], set.FromLatin1[byte(r)] = byte(r), byte(i)
	}
	return &set
}

// EBCDIC returns the table for an EBCDIC CCSID that we know, or nil.
// Every ASCII-based set spells MQ names alike and needs none.
func EBCDIC(ccsid int32) *field.Charset { return ebcdic[ccsid] }

// IsUTF16 knows the CCSIDs that MQ takes for UTF-16.
func IsUTF16(ccsid int32) bool { return ccsid == 1200 || ccsid == 13488 || ccsid == 17584 }

// FromJava mends the UTF-8 of IBM's Java client, which writes a character beyond U+FFFF as its two
// UTF-16 surrogates, of three bytes each.
func FromJava(text string) string {
	const surrogate, pairLength = 0xED, 6
	if strings.IndexByte(text, surrogate) < 0 {
		return text
	}
	half := func(b string) rune { return 0xD000 | rune(b[1]&0x3F)<<6 | rune(b[2]&0x3F) }
	mended := make([]byte, 0, len(text))
	for ; len(text) > 0; text = text[1:] {
		if len(text) >= pairLength && text[0] == surrogate && text[3] == surrogate {
			if whole := utf16.DecodeRune(half(text), half(text[3:])); whole != utf8.RuneError {
				mended = utf8.AppendRune(mended, whole)
				text = text[pairLength-1:]
				continue
			}
		}
		mended = append(mended, text[0])
	}
	return string(mended)
}
