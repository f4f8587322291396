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

// Strip reads every MQRFH2 at the start of body. It changes d to describe what follows them, and returns that.
func Strip(d *mq.Descriptor, body []byte) (properties Properties, payload []byte, err error) {
	properties = Properties{}
	for mq.Trim(d.Format[:]) == mq.FormatRFH2 {
		var version, length, ccsid, flags, folderCCSID int32
		format := d.BodyFormat()
		c := field.Reader(body, format)
		c.Tag("RFH ")
		c.Int32(&version, &length, &d.Encoding, &ccsid)
		c.Text(d.Format[:])
		c.Int32(&flags, &folderCCSID)
		var folders []byte
		if c.Slice(&folders, int(length)-fixedLength); c.Err() != nil {
			return nil, nil, mq.RFHError.Because("%w", c.Err())
		}
		if version != 2 || folderCCSID != mq.CCSIDUTF8 {
			return nil, nil, mq.RFHError.Because("version %d with folders in CCSID %d is not 2 with 1208", version, folderCCSID)
		}
		if err := properties.readFolders(field.Reader(folders, format)); err != nil {
			return nil, nil, mq.RFHFormatError.Because("%w", err)
		}
		if body = c.Output(); ccsid != ccsidInherit {
			d.CCSID = ccsid
		}
	}
	return properties, body, nil
}

func (p Properties) readFolders(c *field.Codec) error {
	for len(c.Output()) > 0 {
		var length int32
		var folder []byte
		c.Int32(&length)
		if c.Slice(&folder, int(length)); c.Err() != nil {
			return c.Err()
		}
		if err := p.readFolder(xml.NewDecoder(bytes.NewReader(bytes.TrimRight(folder, "\x00")))); err != nil {
			return err
		}
	}
	return nil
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
