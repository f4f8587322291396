package driver

import (
	"io"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/convert"
	"github.com/zmqdr/zmqdr/xmitq"
)

// This file is what a channel's convert and properties keys do to a message on its way out. The
// stored one never changes.

// Form is the keys that decide a message's bytes. A doubt records them, so that a batch which is
// sent again is the same.
type Form struct {
	Convert    int    `json:"convert,omitempty"`
	Properties string `json:"properties"`
	Context    string `json:"context"`
}

// FormIn returns the form that a channel asks for.
func FormIn(config *conf.Channel) Form {
	return Form{config.Convert, config.Properties, config.Context}
}

// ApplyTo returns config itself if that has the form already, or if no form was recorded.
func (f Form) ApplyTo(config *conf.Channel) *conf.Channel {
	if f == (Form{}) || f == FormIn(config) {
		return config
	}
	changed := *config
	changed.Convert, changed.Properties, changed.Context = f.Convert, f.Properties, f.Context
	return &changed
}

func (f Form) wish(d *mq.Descriptor) convert.Wish {
	wish := convert.ForChannel(int32(f.Convert), d.Encoding)
	if f.Properties == "none" {
		wish.Options |= mq.GetNoProperties
	}
	return wish
}

// OpenAs gives use a message as the target gets it. It refuses text that cannot be converted, since its
// reader would take the bytes for other characters. What is not text goes as it is.
func OpenAs(m *xmitq.Message, form Form, use func(d mq.Descriptor, body io.Reader, size int) error) error {
	wish := form.wish(&m.Descriptor)
	sent, err := convert.For(&m.Descriptor, m.Size, m.Open, wish)
	if err != nil {
		return err
	}
	if sent.Warning != mq.OK && sent.Warning != mq.FormatError {
		return sent.Warning.Because("its text cannot be converted from CCSID %d to %d", m.Descriptor.CCSID, wish.CCSID)
	}
	stored := m.Open()
	defer stored.Close()
	body, err := sent.Body(stored)
	if err != nil {
		return err
	}
	sent.Descriptor.BackoutCount = 0
	sent.Descriptor.Expiry = min(sent.Descriptor.Expiry, mq.MaxExpiry)
	return use(sent.Descriptor, body, sent.Size)
}
