package convert

import (
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

var singleByte = map[int32]*charmap.Charmap{
	437: charmap.CodePage437, 819: charmap.ISO8859_1, 850: charmap.CodePage850, 852: charmap.CodePage852, 858: charmap.CodePage858,
	912: charmap.ISO8859_2, 923: charmap.ISO8859_15, 1250: charmap.Windows1250, 1251: charmap.Windows1251,
	1252: charmap.Windows1252, 5348: charmap.Windows1252, 1140: charmap.CodePage1140,
}

// coders returns what turns a character set into UTF-8 and back, or nil.
// UTF-16 is in the byte order of the message's integers, unless it starts with a byte order mark.
func coders(ccsid, integers int32) (from, to transform.Transformer) {
	table, page := mq.EBCDIC(ccsid), singleByte[ccsid]
	switch {
	case ccsid == mq.CCSIDUTF8:
		return encoding.UTF8Validator, transform.Nop
	case mq.IsUTF16(ccsid):
		order := unicode.Endianness(!isBig(integers))
		return unicode.UTF16(order, unicode.UseBOM).NewDecoder(), unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder()
	case table != nil:
		return transform.Chain(byteMap{table: &table.ToLatin1}, charmap.ISO8859_1.NewDecoder()),
			transform.Chain(charmap.ISO8859_1.NewEncoder(), byteMap{table: &table.FromLatin1})
	case page != nil:
		return page.NewDecoder(), page.NewEncoder()
	}
	return nil, nil
}

// between returns what turns text from one character set into another. Both must be known.
func between(fromCCSID, fromIntegers, toCCSID, toIntegers int32) transform.Transformer {
	from, _ := coders(fromCCSID, fromIntegers)
	_, to := coders(toCCSID, toIntegers)
	switch {
	case isEBCDIC(fromCCSID) && !isEBCDIC(toCCSID): // as IBM's default, ConvEBCDICNewline=NL_TO_LF
		return transform.Chain(from, runes.Map(newlineToLineFeed), to)
	case fromCCSID == mq.CCSIDUTF8 && !mq.IsUTF16(toCCSID): // which has no byte order mark
		return transform.Chain(from, unicode.UTF8BOM.NewDecoder(), to)
	}
	return transform.Chain(from, to)
}

func isEBCDIC(ccsid int32) bool { return headerFormat(ccsid, 0).Charset != nil }

func newlineToLineFeed(r rune) rune {
	if r == '\u0085' {
		return '\n'
	}
	return r
}

// Knows reports whether text can be converted to and from a character set.
func Knows(ccsid int32) bool {
	from, _ := coders(ccsid, mq.EncodingBig)
	return from != nil
}

func isBig(integers int32) bool { return headerFormat(0, integers).BigEndian }

// headerFormat is how an MQ header is written in a character set.
func headerFormat(ccsid, integers int32) field.Format {
	return (&mq.Descriptor{CCSID: ccsid, Encoding: integers}).BodyFormat()
}

type byteMap struct {
	transform.NopResetter
	table *[256]byte
}

func (m byteMap) Transform(dst, src []byte, _ bool) (written, read int, err error) {
	n := min(len(dst), len(src))
	for i, b := range src[:n] {
		dst[i] = m.table[b]
	}
	if n < len(src) {
		err = transform.ErrShortDst
	}
	return n, n, err
}

// Text returns b, which is in a character set, as a string. It is unchanged if that set is not known.
func Text(b []byte, ccsid int32) string {
	return TextOf(&mq.Descriptor{CCSID: ccsid, Encoding: mq.EncodingBig}, b)
}

// TextOf is [Text] for data that d describes.
func TextOf(d *mq.Descriptor, b []byte) string {
	if d.CCSID == mq.CCSIDUTF8 {
		return mq.FromJava(string(b))
	}
	if from, _ := coders(d.CCSID, d.Encoding); from != nil {
		if text, _, err := transform.Bytes(from, b); err == nil {
			return string(text)
		}
	}
	return string(b)
}

// asciiBased are the common character sets in which 7-bit text is also UTF-8.
var asciiBased = []int32{367, 437, 819, 850, 923, 1252, 5348}

// IsUTF8 reports whether text in a character set is valid UTF-8 as it stands.
func IsUTF8(text []byte, ccsid int32) bool {
	return ccsid == mq.CCSIDUTF8 && utf8.Valid(text) ||
		slices.Contains(asciiBased, ccsid) && !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf })
}
