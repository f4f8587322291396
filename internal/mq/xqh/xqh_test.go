package xqh

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/rfh2"
)

var (
	events = Destination{Queue: "EVENTS", QMgr: "QM1"}
	audit  = Destination{Queue: "audit_1%", QMgr: "QM2"}
)

func text() mq.Descriptor {
	d := mq.NewDescriptor()
	d.MsgID, d.CorrelID, d.Report, d.ReplyToQ = mq.ID{1}, mq.ID{2}, mq.ReportDelivery, mq.NameOf("REPLIES")
	d.CCSID, d.Priority, d.Persistence = mq.CCSIDLatin1, 4, mq.Persistent
	mq.Pad(d.Format[:], mq.FormatString)
	mq.Pad(d.Origin.ApplName[:], "PAYROLL")
	return d
}

func grouped() mq.Descriptor {
	d := text()
	d.GroupID, d.MsgSeqNumber, d.MsgFlags = mq.ID{3}, 2, mq.FlagInGroup|mq.FlagSegment
	d.Offset, d.OriginalLength = 100, 5
	return d
}

// withProperties puts an MQRFH2, as s writes it, before body.
func withProperties(s Source, d mq.Descriptor, body []byte) (mq.Descriptor, []byte) {
	h := rfh2.Header{Version: 2, Encoding: d.Encoding, CCSID: d.CCSID, Format: d.Format, FolderCCSID: mq.CCSIDUTF8}
	h.Folders = [][]byte{[]byte("<usr><a>1</a></usr> ")}
	d.Encoding, d.CCSID = s.Encoding, s.CCSID
	mq.Pad(d.Format[:], mq.FormatRFH2)
	return d, append(field.Append(nil, d.BodyFormat(), &h), body...)
}

// unwrap also checks what holds for any input.
func unwrap(t *testing.T, outer mq.Descriptor, data []byte) (*Message, []byte, error) {
	t.Helper()
	m, err := Unwrap(&outer, bytes.NewReader(data), len(data))
	body, _ := io.ReadAll(m.Body)
	if len(body) != m.Size || (err == nil) != (len(m.Destinations) > 0) {
		t.Fatalf("%d bytes of %d, for %d destinations, with error %v", len(body), m.Size, len(m.Destinations), err)
	}
	if err != nil && (mq.ReasonOf(err) == mq.OK || m.Descriptor != outer || !bytes.Equal(body, data)) {
		t.Fatalf("after %v, there is no reason, or the message is not as it came", err)
	}
	return m, body, err
}

func expect(t *testing.T, outer mq.Descriptor, data, want []byte, to ...Destination) {
	t.Helper()
	m, body, err := unwrap(t, outer, data)
	if err != nil || !bytes.Equal(body, want) || !reflect.DeepEqual(m.Destinations, to) {
		t.Errorf("got %v, %q for\n%v\nwant %q for\n%v", err, body, m.Destinations, want, to)
	}
}

func (d Destination) with(descriptor mq.Descriptor) Destination {
	d.Descriptor = descriptor
	return d
}

func TestTheApplicationsMessageIsRebuilt(t *testing.T) {
	for _, s := range []Source{Linux, ZOS, {mq.EncodingBig, 37}, {mq.EncodingBig, mq.CCSIDLatin1}} {
		for _, d := range []mq.Descriptor{text(), grouped()} {
			rich, richBody := withProperties(s, d, []byte("hello"))
			for d, body := range map[mq.Descriptor][]byte{d: []byte("hello"), rich: richBody} {
				outer, data := s.Wrap(d, body, events)
				expect(t, outer, data, body, events.with(d))
				outer, data = s.Wrap(d, body, events, audit)
				expect(t, outer, data, body, events.with(d), audit.with(d))

				other := d
				other.MsgID, other.CorrelID, other.GroupID, other.Feedback = mq.ID{7}, mq.ID{8}, mq.ID{9}, 65536
				other.Identity.AccountingToken[0] = 1
				outer, data = s.Wrap(d, body, events.with(d), audit.with(other))
				expect(t, outer, data, body, events.with(d), audit.with(other))
			}
		}
	}
}

func TestHeadersAreFoundBehindProperties(t *testing.T) {
	for _, s := range []Source{Linux, ZOS} {
		outer, data := s.Wrap(grouped(), []byte("hello"), events, audit)
		var h header
		rest, _ := field.Decode(data, outer.BodyFormat(), &h)
		h.descriptor, rest = withProperties(s, h.descriptor, rest)
		want, body := withProperties(s, grouped(), []byte("hello"))
		expect(t, outer, append(field.Append(nil, outer.BodyFormat(), &h), rest...), body, events.with(want), audit.with(want))
	}
}

func TestAnEBCDICPageThatWeLackIsRead(t *testing.T) {
	outer, data := ZOS.Wrap(grouped(), nil, events, audit)
	outer.CCSID = 273
	for _, at := range []int{132, headerLength + 16} {
		binary.BigEndian.PutUint32(data[at:], 273)
	}
	expect(t, outer, data, nil, events.with(grouped()), audit.with(grouped()))
}

func TestAnMQMDEInAnotherEncodingIsData(t *testing.T) {
	_, foreign := ZOS.Wrap(grouped(), []byte("hello"), events)
	d := text()
	d.Encoding, d.CCSID = ZOS.Encoding, ZOS.CCSID
	mq.Pad(d.Format[:], mq.FormatExtension)
	for _, s := range []Source{Linux, {mq.EncodingBig, mq.CCSIDLatin1}} {
		outer, data := s.Wrap(d, foreign[headerLength:], events)
		expect(t, outer, data, foreign[headerLength:], events.with(d))
	}
}

func TestAListCanAskForNewIDs(t *testing.T) {
	outer, data := Linux.Wrap(text(), nil, events, audit)
	data[headerLength+28] = listNewMsgIDs
	m, _, _ := unwrap(t, outer, data)
	first, second := m.Destinations[0].Descriptor.MsgID, m.Destinations[1].Descriptor.MsgID
	if first == second || first == text().MsgID {
		t.Errorf("the ids are %v and %v", first, second)
	}
}

func TestTheSmallerExpiryIsTaken(t *testing.T) {
	for _, c := range []struct{ outer, embedded, want int32 }{{-1, -1, -1}, {5, 9, 5}, {9, 5, 5}, {5, 5, 5}, {-1, 5, 5}, {5, -1, 5}, {5, 0, 1}} {
		d := text()
		d.Expiry = c.embedded
		outer, data := Linux.Wrap(d, nil, events)
		outer.Expiry = c.outer
		if m, _, _ := unwrap(t, outer, data); m.Descriptor.Expiry != c.want {
			t.Errorf("%+v: got %d", c, m.Descriptor.Expiry)
		}
	}
}

func TestABadMessageHasAReasonAndStaysWhole(t *testing.T) {
	const extensionAt = headerLength + listLength + 2*addressLength
	outer, good := Linux.Wrap(grouped(), []byte("hello"), events, audit)
	changed := func(at int, to string) []byte { return slices.Concat(good[:at], []byte(to), good[at+len(to):]) }
	for name, c := range map[string]struct {
		data []byte
		want mq.Reason
	}{
		"empty":                {nil, mq.NotForTransmission},
		"short":                {good[:headerLength-1], mq.NotForTransmission},
		"eyecatcher":           {changed(0, "XQX"), mq.NotForTransmission},
		"MQMD of version 2":    {changed(108, "\x02"), mq.NotForTransmission},
		"no queue":             {changed(136, "MQSTR   "), mq.NotForTransmission},
		"a queue and a list":   {changed(8, "Q"), mq.DHError},
		"short list":           {good[:extensionAt-1], mq.DHError},
		"too many in the list": {changed(headerLength+36, "\x03"), mq.DHError},
		"none in the list":     {changed(headerLength+36, "\x00"), mq.DHError},
		"no queue in the list": {changed(headerLength+listLength, "      "), mq.DHError},
		"no name in the list":  {changed(headerLength+listLength, "["), mq.DHError},
		"short MQMDE":          {good[:extensionAt+71], mq.MDEError},
		"MQMDE's length":       {changed(extensionAt+8, "\x49"), mq.MDEError},
	} {
		if _, _, err := unwrap(t, outer, c.data); mq.ReasonOf(err) != c.want {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	outer, data := withProperties(Linux, outer, good)
	if _, _, err := unwrap(t, outer, data); mq.ReasonOf(err) != mq.NotForTransmission {
		t.Errorf("an MQRFH2 before the MQXQH: got %v", err)
	}
}

func TestOnlyHeadersAreRead(t *testing.T) {
	outer, data := Linux.Wrap(grouped(), nil, events)
	body := strings.NewReader("hello")
	m, err := Unwrap(&outer, io.MultiReader(bytes.NewReader(data), body), len(data)+5)
	if err != nil || m.Size != 5 || body.Len() != 5 {
		t.Errorf("got %v, with %d bytes unread", err, body.Len())
	}
	for n := range data {
		broken := io.MultiReader(bytes.NewReader(data[:n]), iotest.ErrReader(mq.ConnectionBroken))
		if m, err := Unwrap(&outer, broken, len(data)); m != nil || !errors.Is(err, mq.ConnectionBroken) {
			t.Fatalf("a connection that broke after %d bytes gave %v, %v", n, m, err)
		}
	}
}

func FuzzUnwrap(f *testing.F) {
	for _, s := range []Source{Linux, ZOS} {
		d, body := withProperties(s, grouped(), []byte("hello"))
		d, body = withProperties(s, d, body)
		for _, to := range [][]Destination{{events}, {events, audit}, {events.with(d), audit.with(d)}} {
			_, data := s.Wrap(d, body, to...)
			f.Add(s.Encoding, s.CCSID, data)
		}
	}
	f.Fuzz(func(t *testing.T, encoding, ccsid int32, data []byte) {
		outer, _ := Source{encoding, ccsid}.Wrap(text(), nil, events)
		if m, _, err := unwrap(t, outer, data); err == nil && m.Size > len(data)-headerLength {
			t.Errorf("%d bytes came of %d", m.Size, len(data))
		}
	})
}
