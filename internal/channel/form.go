package channel

import (
	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/convert"
	"github.com/zmqdr/zmqdr/xmitq"
)

// This file is what a channel's convert and properties keys do to a message on its way out. The stored one never changes.

func wishOf(config *conf.Channel) (wish convert.Wish) {
	if config.Properties == "none" {
		wish.Options |= mq.GetNoProperties
	}
	if wish.CCSID = int32(config.Convert); wish.CCSID != 0 {
		wish.Options |= mq.GetConvert
	}
	return wish
}

// formOf refuses text that cannot be converted, since its reader would take the bytes for other characters. What is not text goes as it is.
func formOf(m *xmitq.Message, wish convert.Wish) (convert.Form, error) {
	if wish.Encoding = m.Descriptor.Encoding; mq.EBCDIC(wish.CCSID) != nil {
		wish.Encoding = mq.EncodingBig // for the integers in headers, as every EBCDIC platform has them
	}
	form, err := convert.For(&m.Descriptor, m.Size, m.Open, wish)
	if err == nil && form.Warning != mq.OK && form.Warning != mq.FormatError {
		err = form.Warning.Because("its text cannot be converted from CCSID %d to %d", m.Descriptor.CCSID, wish.CCSID)
	}
	return form, err
}
