package content

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/convert"
	"github.com/zmqdr/zmqdr/internal/mq/rfh2"
	"github.com/zmqdr/zmqdr/internal/mq/selector"
)

func properties(d *mq.Descriptor, folderCCSID int32, folders ...string) []byte {
	h := &rfh2.Header{Version: 2, Encoding: d.Encoding, CCSID: d.CCSID, Format: d.Format, FolderCCSID: folderCCSID}
	for _, folder := range folders {
		if folderCCSID != mq.CCSIDUTF8 {
			folder, _ = unicode.UTF16(unicode.Endianness(!d.BodyFormat().BigEndian), unicode.IgnoreBOM).NewEncoder().String(folder)
		}
		h.Folders = append(h.Folders, []byte(folder))
	}
	mq.Pad(d.Format[:], mq.FormatRFH2)
	return field.Append(nil, d.BodyFormat(), h)
}

func TestFieldsBehindAnyHeaderInAnyCharacterSet(t *testing.T) {
	for _, c := range [][3]int32{{819, mq.EncodingBig, 1208}, {1208, mq.EncodingLittle, 1200}, {500, mq.EncodingBig, 1208}, {37, mq.EncodingBig, 13488}, {1140, mq.EncodingBig, 1208}} {
		d := mq.NewDescriptor()
		d.CCSID, d.Encoding, d.Priority, d.CorrelID = c[0], c[1], 4, mq.ID{1}
		body := properties(&d, c[2], `<usr><city>Zürich &amp; Co</city><n dt='i4'>7</n><none xsi:nil="true"/></usr>  `, "<mcd><Type>t</Type></mcd><jms><Tms>12</Tms></jms>")
		headers := append(d.Bury(mq.QFull, "Q", "QM", time.Now()), body...)
		rest := bytes.NewReader(append(headers, "PNR=ABC123 and much more"...))
		m := Of(&d, rest, rest.Len())
		m.Value("JMSPriority")
		if len(m.start) > 0 {
			t.Error("the body was read for a field of the descriptor")
		}
		var got []any
		for _, name := range strings.Fields("city usr.n none JMSType JMSTimestamp Root.MQMD.Priority Root.MQMD.Format Root.MQMD.Nothing JMSCorrelationID") {
			got = append(got, m.Value(name))
		}
		got = append(got, string(m.Data(4, 10)), rest.Len())
		want := []any{"Zürich & Co", int64(7), nil, "t", int64(12), int64(4), selector.Padded("MQDEAD  "), nil, "ID:01" + strings.Repeat("00", 23), "ABC123", 14}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%v: %s", c, diff)
		}
	}
}

func FuzzMalformedHeaders(f *testing.F) {
	d := mq.NewDescriptor()
	f.Add(properties(&d, 1208, "<usr><a>1</a></usr>"))
	f.Add(properties(&d, 1208, "<usr><a>1</b></usr>"))
	f.Fuzz(func(t *testing.T, body []byte) {
		m := Of(&d, bytes.NewReader(body), len(body))
		if value := m.Value("a"); value != nil && m.Data(0, 0) == nil {
			t.Fatal("a malformed header gave a property")
		}
		whole, err := m.Body()
		if again, _ := io.ReadAll(whole); err != nil || !bytes.Equal(again, body) {
			t.Fatal("the body has changed:", err)
		}
	})
}

func TestSelectorsGiveWhatJMSDoes(t *testing.T) {
	d := mq.NewDescriptor()
	d.CCSID, d.Report = 37, 3*mq.ReportExpiration|0x80
	mq.Pad(d.Format[:], mq.FormatString)
	body := properties(&d, mq.CCSIDUTF8,
		"<bad><a>1</a><b>2</c></bad>",
		"<usr><odd dt='i1'>300</odd><n\ndt='i4'> 7 </n><f dt='r4'>1.1</f><d dt='r8'>1.1</d><smile>&#x1f600;</smile><raw>\xed\xa0\xbd\xed\xb8\x80</raw></usr>")
	for source, want := range map[string]bool{
		"n = 7 AND odd = '300' AND bad.a = '1'":  true,
		"smile = '😀' AND raw = smile":            true,
		"smile LIKE '\xed\xa0\xbd\xed\xb8\x80%'": true, // as IBM's client sends it
		"f = 1.1f AND f + 1 = 2.1F AND d = 1.1":  true,
		"f = 1.1 OR d = 1.1f":                    false,
		"JMS_IBM_Format = 'MQSTR   '":            true,
		"JMS_IBM_Format IN ('MQSTR')":            true,
		"JMS_IBM_Format <> 'MQSTR'":              false,
		"Root.MQMD.Format = 'MQHRF2'":            true,
		"JMS_IBM_Character_Set = 'IBM037'":       true,
		"JMS_IBM_Report_Expiration = 6291456":    true,
		"JMS_IBM_Report_Pass_Msg_ID = 128":       true,
		"JMS_IBM_Report_COA IS NULL":             true,
	} {
		s, err := selector.Parse(convert.Text([]byte(source), mq.CCSIDUTF8))
		if err != nil || s.Matches(Of(&d, bytes.NewReader(body), len(body))) != want {
			t.Errorf("%s is not %v: %v", source, want, err)
		}
	}
}
