package test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
)

func TestLimitsAreNamed(t *testing.T) {
	t.Parallel()
	n := node(t, "T1", "local_queues: {EVENTS: {max_depth: 5}}\nlimits: {connections: 2, handles: 2, uncommitted: 3}").Start()
	a := connect(t, n)
	h := a.output("EVENTS") // the other handle is the queue manager's
	_, err := a.Open("EVENTS", "", mq.OpenOutput)
	refused(t, err, mq.HandleNotAvailable)
	h.putWith(mq.PutSyncpoint, "1", "2", "3")
	refused(t, h.try(mq.NewDescriptor(), mq.PutSyncpoint, "4"), mq.SyncpointLimitReached)
	h.put("4", "5")
	refused(t, h.try(mq.NewDescriptor(), 0, "6"), mq.QFull)
	refused(t, h.try(mq.NewDescriptor(), 0, noise(mq.DefaultMaxMessage+1)), mq.MsgTooBigForQ)
	connect(t, n)
	_, err = n.Dial()
	refused(t, err, mq.ChannelNotAvailable)
	for _, limit := range []string{"limits.handles", "limits.uncommitted", "max_depth", "max_message_size", "limits.connections"} {
		n.AwaitOutput(t, limit)
	}
	a.Cut()
	rig.Await(t, "the broken connection to be backed out", func() bool { return n.Depth("EVENTS") == 2 })
}

func TestBadPeersAreDroppedAndOthersGoOn(t *testing.T) {
	t.Parallel()
	n := node(t, "T1", rig.TargetRoutes+"limits: {handshake: 2s}").Start()
	for sent, logged := range map[string]string{
		"":                     "limits.handshake",
		"GET / HTTP/1.1\r\n":   "does not speak MQ",
		"TSH \x7f\xff\xff\xff": "outside the limits",
	} {
		conn, err := net.Dial("tcp", n.Address)
		rig.Must(t, err)
		rig.Must(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
		_, _ = io.WriteString(conn, sent)
		connect(t, n).put1("EVENTS", "meanwhile")
		n.AwaitOutput(t, logged)
		_, err = io.Copy(io.Discard, conn)
		same(t, "it was left connected", errors.Is(err, os.ErrDeadlineExceeded), false)
		rig.Must(t, conn.Close())
	}
}

func TestHalfSentMessagesHoldBoundedMemory(t *testing.T) {
	t.Parallel()
	n := node(t, "T1", rig.TargetRoutes+"limits: {receiving: 2MiB}").Start()
	stalled, a := rig.NewProxy(t, n.Address), connect(t, n)
	stalled.SetJudge(func(_ bool, s wire.Segment) rig.Verdict {
		if s.Type == wire.TypePut1 && s.Flags&wire.FlagLast != 0 {
			return rig.Silence
		}
		return rig.Pass
	})
	through := *n
	through.Address = stalled.Address
	slow := connect(t, &through)
	rig.Must(t, tryPut1(slow.Conn, "EVENTS", mq.PutAsyncResponse, noise(2<<20)))
	done := make(chan error)
	go func() { done <- slow.Ping() }() // which sends the rest
	rig.Await(t, "the put to begin", func() bool { return n.Depth("EVENTS") == 1 })
	refused(t, tryPut1(a.Conn, "EVENTS", 0, noise(2<<20)), mq.ResourceProblem)
	a.put1("EVENTS", "a small one needs no budget")
	stalled.Heal()
	<-done
	rig.Await(t, "the half message to go", func() bool { return n.Depth("EVENTS") == 1 })
	a.put1("EVENTS", noise(2<<20))
}

func TestLargestMessage(t *testing.T) {
	t.Parallel()
	gateway, targets := gatewayTo(t, 1, &rig.Routes{Queue: "max_message_size: 100MiB"})
	sent, got := sha256.New(), sha256.New()
	_, err := connect(t, gateway).output("RQ").Put(client.NewPut(mq.NewDescriptor(), 0, mq.MaxMessage), io.TeeReader(rand.NewChaCha8([32]byte{}), sent))
	rig.Must(t, err)
	gateway.AwaitDrained()
	m, err := connect(t, targets[0]).open("EVENTS", mq.OpenInputShared).Get(client.Wanted{Buffer: mq.MaxMessage})
	rig.Must(t, err)
	_, err = io.Copy(got, m.Body)
	rig.Must(t, err)
	same(t, "the same body", bytes.Equal(sent.Sum(nil), got.Sum(nil)), true)
}
