package convert

import (
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/zmqdr/zmqdr/internal/mq"
)

func TestTextIsConvertedOrLeftWithAWarning(t *testing.T) {
	for _, c := range []struct {
		format     string
		from, to   int32
		body, want string
		warning    mq.Reason
	}{
		{mq.FormatString, 1208, 819, "é", "\xe9", mq.OK},
		{mq.FormatString, 1208, 1200, "é", "\x00\xe9", mq.OK},
		{mq.FormatString, 37, 1208, "\xc1\x15", "A\n", mq.OK},
		{mq.FormatString, 1208, 819, "€", "€", mq.NotConverted},
		{mq.FormatString, 9, 819, "a", "a", mq.SourceCCSIDError},
		{mq.FormatString, 819, 9, "a", "a", mq.TargetCCSIDError},
		{"", 819, 37, "a", "a", mq.FormatError},
	} {
		d := mq.NewDescriptor()
		d.CCSID = c.from
		mq.Pad(d.Format[:], c.format)
		open := func() io.ReadCloser { return io.NopCloser(strings.NewReader(c.body)) }
		form, err := For(&d, len(c.body), open, Wish{Options: mq.GetConvert, CCSID: c.to, Encoding: mq.EncodingBig})
		if err != nil {
			t.Fatal(err)
		}
		body, _ := form.Body(open()) // there is no header to skip
		got, err := io.ReadAll(body)
		ccsid := c.to
		if c.warning != mq.OK {
			ccsid = c.from
		}
		if diff := cmp.Diff([]any{c.want, len(c.want), ccsid, c.warning, nil}, []any{string(got), form.Size, form.Descriptor.CCSID, form.Warning, err}); diff != "" {
			t.Errorf("%q from %d to %d: %s", c.body, c.from, c.to, diff)
		}
	}
}
