// Package rfh2 reads the MQRFH2 header in which message properties travel at the start of a body.
package rfh2

import (
	"bytes"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

const (
	fixedLength  = 36
	ccsidInherit = -2
)

// Properties are values by dotted path, such as usr.colour or jms.Cid.
type Properties map[string]any

// Header is one MQRFH2, with its folders as they came.
type Header struct {
	Version, Encoding, CCSID int32
	Format                   [8]byte
	Flags, FolderCCSID       int32
	Folders                  [][]byte
}

// Fields lists the MQRFH2's layout.
func (h *Header) Fields(c *field.Codec) {
	length := int32(fixedLength)
	for _, folder := range h.Folders {
		length += int32(4 + len(folder))
	}
	c.Tag("RFH ")
	c.Int32(&h.Version, &length, &h.Encoding, &h.CCSID)
	c.Text(h.Format[:])
	c.Int32(&h.Flags, &h.FolderCCSID)
	left := int(length) - fixedLength
	for i := 0; left > 0 && c.Err() == nil; i++ {
		if !c.Writing() {
			h.Folders = append(h.Folders, nil)
		}
		size := int32(len(h.Folders[i]))
		c.Int32(&size)
		c.Slice(&h.Folders[i], int(size))
		left -= 4 + int(size)
	}
	if left != 0 || h.Version != 2 || h.FolderCCSID != mq.CCSIDUTF8 {
		c.Failf("this is not version 2, with folders in CCSID 1208 that fill its %d bytes", length)
	}
}

// Strip reads every MQRFH2 at the start of body. It changes d to describe what follows them, and returns that.
func Strip(d *mq.Descriptor, body []byte) (properties Properties, payload []byte, err error) {
	properties = Properties{}
	for mq.Trim(d.Format[:]) == mq.FormatRFH2 {
		var h Header
		if body, err = field.Decode(body, d.BodyFormat(), &h); err != nil {
			return nil, nil, mq.RFHError.Because("%w", err)
		}
		for _, folder := range h.Folders {
			if err := properties.readFolder(xml.NewDecoder(bytes.NewReader(bytes.TrimRight(folder, "\x00")))); err != nil {
				return nil, nil, mq.RFHFormatError.Because("%w", err)
			}
		}
		if d.Encoding, d.Format = h.Encoding, h.Format; h.CCSID != ccsidInherit {
			d.CCSID = h.CCSID
		}
	}
	return properties, body, nil
}

func (p Properties) readFolder(d *xml.Decoder) error {
	const maxDepth = 32
	var path []string
	var leaf *xml.StartElement
	var text []byte
	for {
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || len(path) > maxDepth {
			return errors.Join(err, errors.New("a folder is not well formed"))
		}
		switch token := token.(type) {
		case xml.StartElement:
			path, leaf, text = append(path, token.Name.Local), &token, text[:0]
		case xml.CharData:
			text = append(text, token...)
		case xml.EndElement:
			if name := strings.Join(path, "."); leaf != nil && len(path) > 1 {
				if p[name], err = typed(string(text), leaf.Attr); err != nil {
					return fmt.Errorf("property %s: %w", name, err)
				}
			}
			path, leaf = path[:len(path)-1], nil
		}
	}
}

func typed(text string, attributes []xml.Attr) (any, error) {
	var kind string
	for _, a := range attributes {
		if a.Name.Local == "nil" && a.Value == "true" {
			return nil, nil
		} else if a.Name.Local == "dt" {
			kind = a.Value
		}
	}
	switch kind {
	case "boolean":
		return strconv.ParseBool(text)
	case "i1":
		return integer[int8](text, 8)
	case "i2":
		return integer[int16](text, 16)
	case "i4":
		return integer[int32](text, 32)
	case "i8", "int":
		return integer[int64](text, 64)
	case "r4":
		f, err := strconv.ParseFloat(text, 32)
		return float32(f), err
	case "r8":
		return strconv.ParseFloat(text, 64)
	case "bin.hex":
		return hex.DecodeString(text)
	}
	return text, nil
}

func integer[T int8 | int16 | int32 | int64](text string, bits int) (T, error) {
	n, err := strconv.ParseInt(text, 10, bits)
	return T(n), err
}
