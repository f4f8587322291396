package conf

import (
	"strings"
	"testing"
)

func TestAnIntakeThatCannotWorkIsRefused(t *testing.T) {
	const channel, home = "channel: {svrconn: S, conname: qm0}, ", "\nhome: {channel: {svrconn: S, conname: qm0}, sync_queue: SYNC}"
	for intake, want := range map[string]string{
		"X1: {" + channel + "queue: Q, to: RQ}}":                                         "also under xmitqs",
		"IN: {" + channel + "}}":                                                         "either transmission_queue or queue",
		"IN: {" + channel + "queue: Q}}":                                                 "to is missing",
		"IN: {" + channel + "queue: Q, to: RQ, destinations: {A: RQ}}}":                  "have no address",
		"IN: {" + channel + "queue: Q, to: RQ, convert: 9}}":                             "no table for CCSID 9",
		"IN: {" + channel + "transmission_queue: Q, to: RQ}}":                            "use destinations",
		"IN: {transmission_queue: Q, destinations: {A@: RQ}}}" + home:                    "destinations.A@",
		"IN: {transmission_queue: Q, destinations: {A: FAR}}}" + home:                    `"FAR" is not a queue in this file`,
		"IN: {transmission_queue: SYNC}}" + home:                                         "SYNC is the intake's sync_queue",
		"IN: {transmission_queue: Q}}":                                                   "channel is missing",
		"IN: {queue: Q, to: RQ, channel: {svrconn: S, conname: qm0, sync_queue: none}}}": "cannot do without markers",
	} {
		if _, err := Parse("f", []byte(sample+"intakes: {"+intake)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", intake, err, want)
		}
	}
}
