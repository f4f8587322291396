package convert

import (
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

var singleByte = map[int32]*charmap.Charmap{
	437: charmap.CodePage437, 819: charmap.ISO8859_1, 850: charmap.CodePage850, 852: charmap.CodePage852, 858: charmap.CodePage858,
	912: charmap.ISO8859_2, 923: charmap.ISO8859_15, 1250: charmap.Windows1250, 1251: charmap.Windows1251,
	1252: charmap.Windows1252, 5348: charmap.Windows1252, 1140: charmap.CodePage1140,
}

// coders returns what turns a character set into UTF-8 and back, or nil. UTF-16 is in the byte order of the message's integers.
func coders(ccsid, integers int32) (from, to transform.Transformer) {
	switch table, page := mq.EBCDIC(ccsid), singleByte[ccsid]; {
	case ccsid == mq.CCSIDUTF8:
		return encoding.UTF8Validator, transform.Nop
	case mq.IsUTF16(ccsid):
		utf16 := unicode.UTF16(unicode.Endianness(!isBig(integers)), unicode.IgnoreBOM)
		return utf16.NewDecoder(), utf16.NewEncoder()
	case table != nil:
		return transform.Chain(byteMap{table: &table.ToLatin1}, charmap.ISO8859_1.NewDecoder()),
			transform.Chain(charmap.ISO8859_1.NewEncoder(), byteMap{table: &table.FromLatin1})
	case page != nil:
		return page.NewDecoder(), page.NewEncoder()
	}
	return nil, nil
}

// Knows reports whether text can be converted to and from a character set.
func Knows(ccsid int32) bool {
	from, _ := coders(ccsid, mq.EncodingBig)
	return from != nil
}

func isBig(integers int32) bool { return (&mq.Descriptor{Encoding: integers}).BodyFormat().BigEndian }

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
	if from, _ := coders(ccsid, mq.EncodingBig); from != nil {
		if text, _, err := transform.Bytes(from, b); err == nil {
			return string(text)
		}
	}
	return string(b)
}
