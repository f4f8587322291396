package rfh2

import (
	"bytes"
	"encoding/binary"
	"encoding/xml"
	"testing"

	"github.com/zmqdr/zmqdr/internal/mq"
)

func strip(body []byte) (Properties, []byte, error) {
	d := mq.NewDescriptor()
	mq.Pad(d.Format[:], mq.FormatRFH2)
	return Strip(&d, body)
}

func withFolder(folder string, payload []byte) []byte {
	b, _ := binary.Append([]byte("RFH "), binary.BigEndian, []int32{2, int32(fixedLength + 4 + len(folder)), mq.EncodingBig, mq.CCSIDUTF8})
	b, _ = binary.Append(append(b, "MQSTR   "...), binary.BigEndian, []int32{0, mq.CCSIDUTF8, int32(len(folder))})
	return append(append(b, folder...), payload...)
}

func FuzzStrip(f *testing.F) {
	f.Add(withFolder("<usr><a dt='r8'>1.5</a></usr>", []byte("body")), "<teal & más>")
	f.Fuzz(func(t *testing.T, body []byte, value string) {
		if _, payload, err := strip(body); err == nil && !bytes.HasSuffix(body, payload) || err != nil && mq.ReasonOf(err).Fault() != mq.MessageFault {
			t.Fatal("neither a payload nor a reason to dead-letter:", err)
		}
		var escaped bytes.Buffer
		if xml.EscapeText(&escaped, []byte(value)) != nil || bytes.ContainsRune(escaped.Bytes(), '\uFFFD') {
			return
		}
		got, payload, err := strip(withFolder("<usr><colour>"+escaped.String()+"</colour><n dt='i4'>7</n></usr>", body))
		if err != nil || got["usr.colour"] != value || got["usr.n"] != int32(7) || !bytes.Equal(payload, body) {
			t.Fatal(got, err)
		}
	})
}
