package routing_test

import (
	"fmt"
	"log"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/routing"
)

// The route whose channel runs is chosen, though its queue is deeper.
func Example() {
	file, err := conf.Parse("routes.yaml", []byte(`
routed_queues:
  ORDERS:
    routes:
      - {xmitq: EAST, remote_queue: IN, remote_qmgr: QM1}
      - {xmitq: WEST, remote_queue: IN, remote_qmgr: QM2}
xmitqs:
  EAST: {channel: {svrconn: GW, conname: east.example}}
  WEST: {channel: {svrconn: GW, conname: west.example}}
`))
	if err != nil {
		log.Fatal(err)
	}
	states := map[string]routing.State{"EAST": {Down: true}, "WEST": {Depth: 40}}
	orders := routing.NewTable(file, nil).Resolve("ORDERS", "").Remote
	fmt.Println(orders.Choose(func(r *routing.Route) routing.State { return states[r.Xmitq] }).Xmitq)
	// Output: WEST
}
