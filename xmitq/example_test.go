package xmitq_test

import (
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/zmqdr/zmqdr/xmitq"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Two messages are committed together, and taken in order of priority.
func Example() {
	dir, err := os.MkdirTemp("", "store")
	check(err)
	defer os.RemoveAll(dir)
	store, err := xmitq.Open(dir, xmitq.Options{})
	check(err)
	defer store.Close()

	queue, unit := store.Queue("ORDERS"), store.Begin()
	check(unit.Put(&xmitq.Put{To: xmitq.Target{Queue: queue}, Body: strings.NewReader("plain"), Size: 5}))
	urgent := xmitq.NewDescriptor()
	urgent.Priority = 9
	check(unit.Put(&xmitq.Put{To: xmitq.Target{Queue: queue}, Descriptor: urgent, Body: strings.NewReader("urgent"), Size: 6}))
	check(unit.Commit())

	for range 2 {
		m, err := unit.Take(queue, xmitq.Selector{})
		check(err)
		body := m.Open()
		text, err := io.ReadAll(body)
		check(err)
		check(body.Close())
		fmt.Println(string(text))
	}
	check(unit.Commit())
	fmt.Println(queue.Depth())
	// Output:
	// urgent
	// plain
	// 0
}
