package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/test/rig"
)

// relayed has applications put a request at home and wait for its reply, through the gateway and
// through a bare TCP proxy.
func relayed(s *scenario) {
	home := s.node("HOME", "local_queues: {REQUESTS: , REPLIES: }")
	gateway := s.node("GW", rig.Routes{Addresses: []string{rig.FreeAddress()}, Rest: fmt.Sprintf("home: {channel: {svrconn: %s, conname: %q}}", rig.Channel, home.Address)})
	proxy := &rig.Node{Address: rig.FreeAddress()}
	startHelper(s, "the proxy", proxy.Address, "-serve-proxy", proxy.Address, "-proxy-to", home.Address)
	for _, persistence := range []int32{mq.Persistent, mq.NotPersistent} {
		for _, applications := range []int{1, 16} {
			s.part(func(s *scenario) {
				for range applications {
					answerRequests(s, home)
				}
				work := fmt.Sprintf("%s, %d at once", map[int32]string{mq.Persistent: "persistent", mq.NotPersistent: "non-persistent"}[persistence], applications)
				rates := interleave(s, work, entrant{requester("the relay", gateway, persistence), applications}, entrant{requester("a TCP proxy", proxy, persistence), applications})
				s.atLeast(work+": ratio to a bare TCP proxy", rates[0].Median/rates[1].Median, 0.8)
			})
		}
	}
}

func requester(name string, through *rig.Node, persistence int32) contender {
	return contender{name, func(s *scenario) sender {
		conn := dial(s, through)
		requests, replies := open(s, conn, "REQUESTS", mq.OpenOutput), open(s, conn, "REPLIES", mq.OpenInputShared)
		return func(body []byte) error {
			put := client.NewPut(mq.NewDescriptor(), mq.PutNoSyncpoint, len(body))
			put.Descriptor.Persistence = persistence
			if _, err := requests.Put(put, bytes.NewReader(body)); err != nil {
				return err
			}
			selection := client.ByMsgID(mq.ID{})
			selection.CorrelID = put.Descriptor.MsgID
			_, err := replies.Get(client.Wanted{Selection: selection, Wait: rig.Patience, Buffer: 4096})
			return err
		}
	}}
}

// answerRequests echoes each request, on a connection straight to home, until the scenario's part ends.
func answerRequests(s *scenario, home *rig.Node) {
	var server sync.WaitGroup
	s.Cleanup(server.Wait)
	conn := dial(s, home)
	requests, replies := open(s, conn, "REQUESTS", mq.OpenInputShared), open(s, conn, "REPLIES", mq.OpenOutput)
	server.Go(func() {
		for {
			m, err := requests.Get(client.Wanted{Wait: rig.Patience, Buffer: 4096})
			if err != nil {
				return // its requester, if there is one, fails
			}
			body, _ := io.ReadAll(m.Body) // the put fails too
			put := client.NewPut(mq.NewDescriptor(), mq.PutNoSyncpoint, len(body))
			put.Descriptor.Persistence, put.Descriptor.CorrelID = m.Descriptor.Persistence, m.Descriptor.MsgID
			if _, err := replies.Put(put, bytes.NewReader(body)); err != nil {
				return
			}
		}
	})
}

// serveProxy copies bytes both ways until its process is killed.
func serveProxy() error {
	listener, err := net.Listen("tcp", *proxyAt)
	for err == nil {
		var from, to net.Conn
		if from, err = listener.Accept(); err != nil {
			break
		}
		if to, err = net.Dial("tcp", *proxyTo); err != nil {
			break
		}
		pass := func(from, to net.Conn) {
			defer to.Close()
			_, _ = io.Copy(to, from) // either way the connection is over
		}
		go pass(from, to)
		go pass(to, from)
	}
	return err
}
