// Package convert gives a get, or a channel, the form of a message that it asks for: in another
// character set, or without its properties.
package convert

import (
	"bytes"
	"errors"
	"io"

	"golang.org/x/text/transform"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/rfh2"
)

// maxHeaders bounds the headers at the start of a body, which are held in memory.
const maxHeaders = 1 << 20

// Wish is a get's options, and the character set and encoding in its descriptor.
type Wish struct{ Options, CCSID, Encoding int32 }

// ForChannel returns the wish of a channel that converts to a CCSID, or with 0 of one that does not.
// encoding is the message's.
func ForChannel(ccsid, encoding int32) Wish {
	wish := Wish{CCSID: ccsid, Encoding: encoding}
	if ccsid != 0 {
		wish.Options = mq.GetConvert
	}
	if mq.EBCDIC(ccsid) != nil {
		wish.Encoding = mq.EncodingBig // for the integers in headers, as every EBCDIC platform has them
	}
	return wish
}

// Form is a message as a get will see it.
type Form struct {
	Descriptor mq.Descriptor
	Size       int
	Warning    mq.Reason // why it is not converted

	skip    int // bytes of the stored body that headers replaces
	headers []byte
	text    transform.Transformer // for the rest, or nil
}

// Body turns the stored body into the one that the get returns.
func (f *Form) Body(stored io.Reader) (io.Reader, error) {
	if f.skip == 0 && f.text == nil {
		return stored, nil
	}
	if _, err := io.CopyN(io.Discard, stored, int64(f.skip)); err != nil {
		return nil, err
	}
	if f.text != nil {
		stored = transform.NewReader(stored, f.text)
	}
	return io.MultiReader(bytes.NewReader(f.headers), stored), nil
}

// For works out a message's form. It reads text through once, to learn its converted length. An
// error is one of reading.
func For(d *mq.Descriptor, size int, open func() io.ReadCloser, wish Wish) (Form, error) {
	plain := Form{Descriptor: *d, Size: size}
	if wish.Options&(mq.GetConvert|mq.GetNoProperties) == 0 {
		return plain, nil
	}
	body := open()
	defer body.Close()
	start, err := io.ReadAll(io.LimitReader(body, maxHeaders))
	if err != nil {
		return plain, err
	}
	if wish.Options&mq.GetNoProperties != 0 {
		stripped := *d
		if payload, readable := rfh2.Skip(&stripped, start); readable {
			plain.Descriptor = stripped
			plain.skip = len(start) - len(payload)
			plain.Size = size - plain.skip
			start = payload
		}
	}
	if wish.Options&mq.GetConvert == 0 {
		return plain, nil
	}
	form := plain
	err = form.convert(start, body, wish)
	if warning, is := errors.AsType[mq.Reason](err); is {
		plain.Warning = warning
		return plain, nil
	}
	return form, err
}

// convert works out the converted form, or returns the reason code for why there is none. start
// is the beginning of the body, and rest what follows it.
func (f *Form) convert(start []byte, rest io.Reader, wish Wish) error {
	if !Knows(wish.CCSID) && wish.CCSID != f.Descriptor.CCSID {
		return mq.TargetCCSIDError
	}
	next := f.Descriptor // describes what is still to convert
	for isHeader(next.Format) {
		length, err := f.convertHeader(&next, start, wish)
		if err != nil {
			return err
		}
		start = start[length:]
		f.skip += length
	}
	f.Descriptor.CCSID, f.Descriptor.Encoding = wish.CCSID, wish.Encoding
	isText := mq.Trim(next.Format[:]) == mq.FormatString
	sameOrder := isBig(next.Encoding) == isBig(wish.Encoding)
	switch {
	case len(start) == 0, next.CCSID == wish.CCSID && (sameOrder || isText && !mq.IsUTF16(next.CCSID)):
		return nil
	case !isText:
		return mq.FormatError
	case !Knows(next.CCSID):
		return mq.SourceCCSIDError
	case !Knows(wish.CCSID):
		return mq.TargetCCSIDError
	}
	f.text = between(next.CCSID, next.Encoding, wish.CCSID, wish.Encoding)
	source := &watchedReader{Reader: io.MultiReader(bytes.NewReader(start), rest)}
	length, err := io.Copy(io.Discard, transform.NewReader(source, f.text))
	f.Size = len(f.headers) + int(length)
	if source.err == nil && (err != nil || f.Size > mq.MaxMessage) {
		return mq.NotConverted // a character is invalid, or has no counterpart
	}
	return source.err
}

func isHeader(format [8]byte) bool {
	return mq.Trim(format[:]) == mq.FormatRFH2 || mq.Trim(format[:]) == mq.FormatDeadLetter
}

// convertHeader adds the header at the start of body to f.headers, and makes d describe what follows it.
func (f *Form) convertHeader(d *mq.Descriptor, body []byte, wish Wish) (length int, err error) {
	properties, letter := &rfh2.Header{}, &mq.DeadLetterHeader{}
	var header field.Record = properties
	encoding, ccsid, format := &properties.Encoding, &properties.CCSID, &properties.Format
	if mq.Trim(d.Format[:]) == mq.FormatDeadLetter {
		header = letter
		encoding, ccsid, format = &letter.Encoding, &letter.CCSID, &letter.Format
	}
	rest, err := field.Decode(body, headerFormat(d.CCSID, d.Encoding), header)
	if err != nil {
		return 0, mq.FormatError
	}
	if mq.IsUTF16(wish.CCSID) {
		return 0, mq.TargetCCSIDError // a header's fields have one byte for each character
	}
	d.Encoding, d.Format = *encoding, *format
	if *ccsid > 0 {
		d.CCSID = *ccsid
	}
	*encoding, *ccsid = wish.Encoding, wish.CCSID
	f.headers = field.Append(f.headers, headerFormat(wish.CCSID, wish.Encoding), header)
	return len(body) - len(rest), nil
}

// watchedReader tells a failure to read from a failure to convert.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (n int, err error) {
	if n, err = r.Reader.Read(p); err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}
