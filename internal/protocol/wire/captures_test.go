package wire_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/stage"
)

func TestCapturesComeBackByteForByte(t *testing.T) {
	for name, c := range stage.Captures(t) {
		for _, s := range slices.Concat(c.Connections...) {
			if s.Flags&wire.FlagFirst == 0 && s.Type >= wire.TypeDelivery {
				continue // only data
			}
			records, again := wire.Records(s.Type), wire.Segment{Header: s.Header}
			rest, err := s.Decode(records...)
			if err != nil {
				t.Errorf("%s: %v", name, err)
				continue
			}
			for _, r := range records {
				again.Body = field.Append(again.Body, s.Format(), r)
			}
			again.Body = append(again.Body, rest...)
			if !bytes.Equal(again.Append(nil), s.Raw) || len(rest) > 3 && s.Type != wire.TypePut && s.Type != wire.TypeDelivery && s.Type != wire.TypeGet.Reply() {
				t.Errorf("%s: %s, with %d bytes unread, came back as\n%x, not\n%x", name, s.Type, len(rest), again.Append(nil), s.Raw)
			}
		}
	}
}
