// Package field reads and writes binary records from one description.
//
// A record lists its fields once, in a method that takes a [Codec]. The same
// method decodes or encodes, so the two directions cannot drift apart.
package field

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"
)

// Record is anything that can list its fields.
type Record interface {
	Fields(c *Codec)
}

// Charset maps a single-byte character set to and from ISO 8859-1.
type Charset struct {
	ToLatin1, FromLatin1 [256]byte
}

// Format is how a peer writes integers and text.
// The zero value is little-endian with text left as it is.
type Format struct {
	BigEndian bool
	Charset   *Charset
}

// Codec is a position in a record. It keeps the first failure and then does nothing.
type Codec struct {
	Format
	buf     []byte
	offset  int
	writing bool
	err     error
}

// Reader returns a codec that decodes b.
func Reader(b []byte, f Format) *Codec { return &Codec{Format: f, buf: b} }

// Writer returns a codec that appends to dst.
func Writer(dst []byte, f Format) *Codec { return &Codec{Format: f, buf: dst, writing: true} }

// codecs spares Append and Decode an allocation. A codec that is given to a Record cannot stay on the stack.
var codecs = sync.Pool{New: func() any { return new(Codec) }}

// run calls r.Fields on a pooled copy of c, and returns the codec as that leaves it.
func run(c Codec, r Record) Codec {
	lent := codecs.Get().(*Codec)
	*lent = c
	r.Fields(lent)
	c, *lent = *lent, Codec{}
	codecs.Put(lent)
	return c
}

// Append encodes r after dst.
func Append(dst []byte, f Format, r Record) []byte { return run(*Writer(dst, f), r).buf }

// Decode fills r from the start of b and returns the bytes that follow it.
func Decode(b []byte, f Format, r Record) ([]byte, error) {
	c := run(*Reader(b, f), r)
	return c.Output(), c.err
}

// Output returns what has been written, or what is still unread.
func (c *Codec) Output() []byte { return c.buf[c.offset:] }

// Writing reports the direction.
func (c *Codec) Writing() bool { return c.writing }

// Err returns the first failure.
func (c *Codec) Err() error { return c.err }

// Failf records a failure at the current offset.
func (c *Codec) Failf(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf("at offset %d: %s", c.offset, fmt.Sprintf(format, args...))
	}
}

// Optional reports whether an optional tail is there: when reading, whether
// n bytes remain, which it stores in present; when writing, present.
func (c *Codec) Optional(present *bool, n int) bool {
	if !c.writing {
		*present = c.err == nil && len(c.Output()) >= n
	}
	return *present
}

// next returns the n bytes of the next field to read, or nil after a failure.
func (c *Codec) next(n int) []byte {
	if left := len(c.buf) - c.offset; n < 0 || n > left {
		c.Failf("need %d bytes, have %d", n, left)
	}
	if c.err != nil {
		return nil
	}
	c.offset += n
	return c.buf[c.offset-n : c.offset : c.offset]
}

// Bytes is a fixed run of bytes that is never translated.
func (c *Codec) Bytes(b []byte) {
	if c.writing {
		c.buf = append(c.buf, b...)
	} else {
		copy(b, c.next(len(b)))
	}
}

// Text is a fixed run of characters, held in memory as ISO 8859-1.
func (c *Codec) Text(b []byte) {
	c.Bytes(b)
	switch {
	case c.Charset == nil || c.err != nil:
	case c.writing:
		translate(c.buf[len(c.buf)-len(b):], &c.Charset.FromLatin1)
	default:
		translate(b, &c.Charset.ToLatin1)
	}
}

func translate(b []byte, table *[256]byte) {
	for i, x := range b {
		b[i] = table[x]
	}
}

// Tag is a four-character eyecatcher that must match.
func (c *Codec) Tag(want string) {
	if !c.writing && !c.sees(want) {
		c.Failf("expected %q, found %q", want, c.Output()[:min(4, len(c.Output()))])
	}
	var tag [4]byte
	copy(tag[:], want)
	c.Text(tag[:])
}

// ASCIITag is a Tag that is written in ASCII whatever the format.
func (c *Codec) ASCIITag(want string) {
	if c.writing {
		c.buf = append(c.buf, want...)
	} else {
		c.Tag(want)
	}
}

// OptionalTag is to Tag what Optional is to a length.
func (c *Codec) OptionalTag(present *bool, want string) bool {
	if !c.writing {
		*present = c.sees(want)
	}
	if *present {
		c.Tag(want)
	}
	return *present
}

// sees accepts ASCII too, since EBCDIC peers leave some tags untranslated.
func (c *Codec) sees(tag string) bool {
	var got [4]byte
	if copy(got[:], c.Output()) < len(got) || c.err != nil {
		return false
	}
	if string(got[:]) != tag && c.Charset != nil {
		translate(got[:], &c.Charset.ToLatin1)
	}
	return string(got[:]) == tag
}

// Byte is one byte.
func (c *Codec) Byte(v *byte) {
	b := [1]byte{*v}
	c.Bytes(b[:])
	if !c.writing { // a value that is being written may be shared
		*v = b[0]
	}
}

// Bool is one byte, 0 or 1.
func (c *Codec) Bool(v *bool) {
	var b byte
	if *v {
		b = 1
	}
	c.Byte(&b)
	if !c.writing {
		*v = b != 0
	}
}

// Uint16 is two bytes in the format's order.
func (c *Codec) Uint16(v *uint16) {
	if c.writing && c.BigEndian {
		c.buf = binary.BigEndian.AppendUint16(c.buf, *v)
	} else if c.writing {
		c.buf = binary.LittleEndian.AppendUint16(c.buf, *v)
	} else if b := c.next(2); b != nil && c.BigEndian {
		*v = binary.BigEndian.Uint16(b)
	} else if b != nil {
		*v = binary.LittleEndian.Uint16(b)
	}
}

// Int32 is four bytes in the format's order, for each of values.
func (c *Codec) Int32(values ...*int32) {
	for _, v := range values {
		c.int32(v, c.BigEndian)
	}
}

// BigInt32 is four big-endian bytes whatever the format.
func (c *Codec) BigInt32(v *int32) { c.int32(v, true) }

func (c *Codec) int32(v *int32, big bool) {
	if c.writing && big {
		c.buf = binary.BigEndian.AppendUint32(c.buf, uint32(*v))
	} else if c.writing {
		c.buf = binary.LittleEndian.AppendUint32(c.buf, uint32(*v))
	} else if b := c.next(4); b != nil && big {
		*v = int32(binary.BigEndian.Uint32(b))
	} else if b != nil {
		*v = int32(binary.LittleEndian.Uint32(b))
	}
}

// Uvarint is a variable-length unsigned integer, for each of values.
func (c *Codec) Uvarint(values ...*uint64) {
	for _, v := range values {
		if c.writing {
			c.buf = binary.AppendUvarint(c.buf, *v)
			continue
		}
		value, n := binary.Uvarint(c.Output())
		if n <= 0 {
			c.Failf("bad variable-length integer")
		}
		if c.next(n) != nil {
			*v = value
		}
	}
}

// Slice is n bytes. Once read, *b aliases the input.
func (c *Codec) Slice(b *[]byte, n int) {
	if c.writing {
		c.Bytes(*b)
	} else {
		*b = c.next(n)
	}
}

// TextSlice is n characters. Once read, *b is a copy.
func (c *Codec) TextSlice(b *[]byte, n int) {
	if c.writing {
		c.Text(*b)
		return
	}
	*b = bytes.Clone(c.next(n))
	if c.Charset != nil {
		translate(*b, &c.Charset.ToLatin1)
	}
}

// Rest is everything up to the end. Once read, *b aliases the input.
func (c *Codec) Rest(b *[]byte) { c.Slice(b, len(c.Output())) }

// Blob is a length and that many bytes. Once read, *b aliases the input.
func (c *Codec) Blob(b *[]byte) {
	n := uint64(len(*b))
	c.Uvarint(&n)
	c.Slice(b, int(n))
}

// String is a length and that many bytes, for each of values.
func (c *Codec) String(values ...*string) {
	for _, s := range values {
		n := uint64(len(*s))
		c.Uvarint(&n)
		if c.writing {
			c.buf = append(c.buf, *s...)
		} else {
			*s = string(c.next(int(n)))
		}
	}
}

// Repeat is n items of at least size bytes each. It checks n against the input before allocating.
func Repeat[T any](c *Codec, items *[]T, n, size int, each func(*T)) {
	if !c.writing {
		if n < 0 || n > len(c.Output())/size {
			c.Failf("%d items do not fit in %d bytes", n, len(c.Output()))
		}
		if c.err != nil || n == 0 {
			return
		}
		*items = make([]T, n)
	}
	for i := range *items {
		each(&(*items)[i])
	}
}

// List is a count and that many items.
func List[T any](c *Codec, items *[]T, each func(*T)) {
	n := uint64(len(*items))
	c.Uvarint(&n)
	Repeat(c, items, int(n), 1, each)
}
