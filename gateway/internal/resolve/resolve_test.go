package resolve

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/routing"
)

const (
	route = "routes: [{xmitq: X1, remote_queue: EVENTS, remote_qmgr: T1}]"
	alone = `
xmitqs: {X1: {channel: {svrconn: S, conname: "t1(1414)", sync_queue: SYNC}}}
local_queues: {NEAR: }
model_queues: {MINE: }
aliases: {SHORT: {target: NEAR}}
routed_queues:
  RQ: {` + route + `}
`
	withHome = alone + `
  GIVEN.UP: {yield_to_home: true, ` + route + `}
  KEPT: {yield_to_home: true, ` + route + `}
  KEYED: {yield_to_home: true, bind: key, key: "body[0:1]", ` + route + `}
home: {channel: {svrconn: S, conname: "home(1414)"}}
`
)

func TestWhoServesAName(t *testing.T) {
	names := Names{
		QMgr:        "GW",
		IsTemporary: func(queue string) bool { return queue == "TEMP" },
		HomeLacks:   func(queue string) bool { return queue == "GIVEN.UP" },
		HasKeyed:    func(queue string) bool { return queue == "KEYED" },
	}
	type answer struct {
		Kind   Kind
		Queue  string
		Reason mq.Reason
	}
	for _, c := range []struct {
		file, asked string
		want        answer
	}{
		{alone, "RQ", answer{Routed, "RQ", mq.OK}},
		{alone, "RQ@GW", answer{Routed, "RQ", mq.OK}},
		{alone, "ANY@T1", answer{Routed, "ANY@T1", mq.OK}},
		{alone, "SHORT", answer{Local, "NEAR", mq.OK}},
		{alone, mq.DeadLetterQueue, answer{Local, mq.DeadLetterQueue, mq.OK}},
		{alone, "TEMP", answer{Temporary, "TEMP", mq.OK}},
		{alone, "SYSTEM.DEFAULT.MODEL.QUEUE", answer{Model, "SYSTEM.DEFAULT.MODEL.QUEUE", mq.OK}},
		{alone, "rq", answer{0, "rq", mq.UnknownObjectName}},
		{alone, "TEMP@FAR", answer{0, "TEMP@FAR", mq.UnknownRemoteQMgr}},
		{withHome, "X1", answer{0, "X1", mq.XmitQUsageError}},
		{withHome, "MINE", answer{Model, "MINE", mq.OK}},
		{withHome, "SYSTEM.DEFAULT.MODEL.QUEUE", answer{Home, "SYSTEM.DEFAULT.MODEL.QUEUE", mq.OK}},
		{withHome, "OTHER@GW", answer{Home, "OTHER", mq.OK}},
		{withHome, "NEAR@FAR", answer{Home, "NEAR@FAR", mq.OK}},
		{withHome, "GIVEN.UP", answer{Routed, "GIVEN.UP", mq.OK}},
		{withHome, "KEPT", answer{Yielded, "KEPT", mq.OK}},
		{withHome, "KEPT@T1", answer{Yielded, "KEPT@T1", mq.OK}},
		{withHome, "KEYED", answer{Draining, "KEYED", mq.OK}},
	} {
		file, err := conf.Parse("routes.yaml", []byte(c.file))
		if err != nil {
			t.Fatal(err)
		}
		name, qmgr, _ := strings.Cut(c.asked, "@")
		q, err := names.Find(routing.NewTable(file, nil), name, qmgr)
		if diff := cmp.Diff(c.want, answer{q.Kind, routing.Origin(q.Name, q.QMgr), mq.ReasonOf(err)}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.asked, diff)
		}
	}
}
