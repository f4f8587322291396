package channel_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/rfh2"
	"github.com/zmqdr/zmqdr/test/stage"
)

func TestConvertAndProperties(t *testing.T) {
	var arrived []string
	watching := stage.Script{Put: func(p stage.Put) mq.Reason {
		if p.Queue == "EVENTS" && p.Head != "" {
			arrived = append(arrived, fmt.Sprintf("%s %d %x", mq.Trim(p.Descriptor.Format[:]), p.Descriptor.CCSID, p.Head))
		}
		return mq.OK
	}}
	play(t, exactlyOnce+"convert: 37, properties: none", watching, func(p pair) {
		c := p.gateway.Call()
		rq := c.Open("RQ", mq.OpenOutput)
		put := func(format, body string) {
			p.Equal("put", c.Put(rq, 0, body, func(d *mq.Descriptor) {
				d.CCSID, d.Encoding = mq.CCSIDUTF8, mq.EncodingBig
				copy(d.Format[:], format+"        ")
			}), mq.OK)
			p.drainsWithin(time.Second)
		}
		header := &rfh2.Header{Version: 2, Encoding: mq.EncodingBig, CCSID: mq.CCSIDUTF8, FolderCCSID: mq.CCSIDUTF8, Folders: [][]byte{[]byte("<usr><a>1</a></usr> ")}}
		copy(header.Format[:], "MQSTR   ")
		put(mq.FormatString, "Aé")
		put(mq.FormatRFH2, string(field.Append(nil, field.Format{BigEndian: true}, header))+"B")
		put("", "C")
		put(mq.FormatString, "€")
		put(mq.FormatString, "D")
		p.Equal("arrived", arrived, []string{"MQSTR 37 c151", "MQSTR 37 c2", " 1208 43", "MQSTR 37 c4"})
		p.Equal("dead letters", len(p.deadLetters()) == 1 && strings.Contains(p.deadLetters()[0], "2119"), true)
	})
}

func TestABatchInDoubtIsSentAgainInItsOwnForm(t *testing.T) {
	for name, edited := range map[string]string{
		"conname": strings.Replace(routesWith(atLeastOnce+"convert: 37"), "ibm", "nowhere", 1),
		"convert": routesWith(atLeastOnce),
	} {
		t.Run(name, func(t *testing.T) {
			play(t, atLeastOnce+"convert: 37", stage.Script{}, func(p pair) {
				c := p.gateway.Call()
				p.loseACommit(func() {
					c.Put(c.Open("RQ", mq.OpenOutput), 0, "A", func(d *mq.Descriptor) { mq.Pad(d.Format[:], mq.FormatString) })
				})
				p.gateway.Reload(edited)
				p.target.Start()
				p.delivers("\xc1", "\xc1")
			})
		})
	}
}
