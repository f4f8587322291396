package gateway_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A gateway with one local queue serves MQ applications until its context ends.
func Example() {
	dir := must(os.MkdirTemp("", "store"))
	defer os.RemoveAll(dir)
	store := must(xmitq.Open(dir, xmitq.Options{}))
	defer store.Close()

	ready := make(chan struct{})
	close(ready)
	g := gateway.New(gateway.Options{
		QMgr: "QM1", Store: store, Ready: ready,
		Table: routing.NewTable(must(conf.Parse("routes.yaml", []byte("local_queues: {ORDERS: }"))), nil),
		State: func(*routing.Route) routing.State { return routing.State{} },
	})
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- g.Serve(ctx, must(net.Listen("tcp", "127.0.0.1:0"))) }()

	fmt.Println(len(g.Applications()), "applications")
	stop()
	fmt.Println(<-served)
	// Output:
	// 0 applications
	// <nil>
}
