package rig

import (
	"fmt"
	"strings"
)

// TargetRoutes is the routing file of a node that stands for a remote queue manager.
const TargetRoutes = `local_queues:
  EVENTS: {max_depth: 999999999, max_message_size: 104857600}
  OTHER:
  SYNC:
  ZMQDR.SYNC:
`

// SourceQueue is the local queue that stands for a transmission queue in [SourceRoutes], the routing
// file of an intake's source.
const (
	SourceQueue  = "TO.T1"
	SourceRoutes = "local_queues:\n  " + SourceQueue + ": {max_depth: 999999999, max_message_size: 104857600}\n  ZMQDR.SYNC:\n"
)

// Intake returns the section that drains such a source. What is for EVENTS goes to RQ.
func Intake(address string) string {
	return fmt.Sprintf("intakes:\n  IN: {channel: {svrconn: %s, conname: %q}, transmission_queue: %s, destinations: {EVENTS: RQ}}\n", Channel, address, SourceQueue)
}

// Routes writes a gateway's file. RQ has a route through X1, X2 and so on to EVENTS on T1, T2 and so on.
type Routes struct {
	Addresses             []string
	Queue, Xmitq, Channel string // more keys for each, in flow style
	NoSyncQueue           bool
	DefaultSyncQueue      bool   // leaves the key out
	Kafka                 string // keys of a channel. With them, RQ has a route through LAKE to the topic events too
	Rest                  string // more sections
}

func (r Routes) String() string {
	more := func(keys string) string { return strings.TrimSuffix(", "+keys, ", ") }
	if r.NoSyncQueue {
		r.Channel = "sync_queue: none" + more(r.Channel)
	} else if !r.DefaultSyncQueue {
		r.Channel = "sync_queue: SYNC" + more(r.Channel)
	}
	var routes, xmitqs []string
	for i, address := range r.Addresses {
		routes = append(routes, fmt.Sprintf("{xmitq: X%d, remote_queue: EVENTS, remote_qmgr: T%[1]d}", i+1))
		xmitqs = append(xmitqs, fmt.Sprintf("  X%d: {channel: {svrconn: %s, conname: %q%s}%s}\n", i+1, Channel, address, more(r.Channel), more(r.Xmitq)))
	}
	if r.Kafka != "" {
		routes = append(routes, "{xmitq: LAKE, remote_queue: events}")
		xmitqs = append(xmitqs, fmt.Sprintf("  LAKE: {channel: {driver: kafka, %s}%s}\n", r.Kafka, more(r.Xmitq)))
	}
	return fmt.Sprintf("routed_queues:\n  RQ: {routes: [%s]%s}\nxmitqs:\n%s%s\n", strings.Join(routes, ", "), more(r.Queue), strings.Join(xmitqs, ""), r.Rest)
}

// Targets starts T1 to Tn and returns them with their addresses.
func Targets(t T, binary string, n int) (targets []*Node, addresses []string) {
	t.Helper()
	for i := range n {
		targets = append(targets, NewNode(t, binary, fmt.Sprint("T", i+1), TargetRoutes).Start())
		addresses = append(addresses, targets[i].Address)
	}
	return targets, addresses
}
