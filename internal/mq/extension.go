package mq

import "github.com/zmqdr/zmqdr/internal/field"

// ExtensionLength is the size of an MQMDE.
const ExtensionLength = 72

// HasExtension reports whether the body starts with an MQMDE that a put must honour. As in MQ,
// it is plain data if the descriptor has group fields of its own.
func (d *Descriptor) HasExtension() bool {
	return Trim(d.Format[:]) == FormatExtension && d.GroupID == ID{} && d.MsgSeqNumber == 1 && d.Offset == 0 && d.MsgFlags == 0 && d.OriginalLength == -1
}

// Extend takes an MQMDE's fields. The descriptor then describes the data after it.
func (d *Descriptor) Extend(extension []byte) error {
	var version, length, flags, ccsid int32
	c := field.Reader(extension, d.BodyFormat())
	c.Tag("MDE ")
	c.Int32(&version, &length, &d.Encoding, &ccsid)
	c.Text(d.Format[:])
	c.Int32(&flags)
	c.Bytes(d.GroupID[:])
	c.Int32(&d.MsgSeqNumber, &d.Offset, &d.MsgFlags, &d.OriginalLength)
	if c.Err() != nil || version != 2 || length != ExtensionLength {
		return MDEError.Because("the body does not start with an MQMDE of version 2 and %d bytes", ExtensionLength)
	}
	d.Version = 2
	if ccsid > 0 {
		d.CCSID = ccsid
	}
	return nil
}
