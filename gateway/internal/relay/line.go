package relay

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// lineBuffer is how many of home's segments may wait for the conversation.
const lineBuffer = 8

// line is one connection to home. Two goroutines of its own read and write, so
// that the conversation can take what home sends while home is slow to read.
type line struct {
	*client.Bare
	timeout  time.Duration
	incoming chan wire.Segment // closed, after failure is set, when the socket ends
	outgoing chan wire.Segment
	failure  error
	ended    atomic.Bool
	closed   chan struct{}
	workers  sync.WaitGroup

	handles    map[int32]*handle // by home's number
	deliveries deliveryNumbers
	xaOpen     bool
	markers    *markerQueue // or nil
}

// startLine calls wake whenever there is something to receive.
func startLine(bare *client.Bare, timeout time.Duration, wake func()) *line {
	l := &line{
		Bare: bare, timeout: timeout, handles: map[int32]*handle{},
		incoming: make(chan wire.Segment, lineBuffer), outgoing: make(chan wire.Segment), closed: make(chan struct{}),
	}
	l.workers.Go(func() { l.read(wake) })
	l.workers.Go(l.write)
	return l
}

func (l *line) read(wake func()) {
	defer wake()
	defer l.ended.Store(true)
	defer close(l.incoming)
	var heartbeat time.Duration
	if l.Agreed.Sharing > 0 {
		heartbeat = time.Duration(l.Agreed.Heartbeat) * time.Second
	}
	for {
		var s wire.Segment
		if s, l.failure = l.Link.ReadLive(l.Header, heartbeat); l.failure != nil {
			return
		}
		select {
		case l.incoming <- s:
			wake()
		case <-l.closed:
			return
		}
	}
}

func (l *line) write() {
	for {
		select {
		case s := <-l.outgoing:
			s.Framing, s.Conversation = l.Header.Framing, l.Header.Conversation
			_ = l.Link.Forward(s) // a failure closes the socket, which the reader reports
		case <-l.closed:
			return
		}
	}
}

// close drops the socket, so home backs out.
func (l *line) close() {
	close(l.closed)
	l.Link.Close()
	l.workers.Wait()
}

// deliveryNumbers translates the count of deliveries that a client has seen into home's.
// They differ once it has had any from a local queue or an earlier line.
type deliveryNumbers struct {
	seen    int32      // home's number of the last one that the client is known to have
	latest  int32      // and of the last one of all
	pending [][2]int32 // the client's number and home's, for those after it
}

// maxPending is far more than a client reads ahead between two demands.
const maxPending = 4096

func (n *deliveryNumbers) add(client, home int32) {
	if len(n.pending) == maxPending {
		n.atHome(n.pending[0][0])
	}
	n.latest, n.pending = home, append(n.pending, [2]int32{client, home})
}

func (n *deliveryNumbers) atHome(seen int32) int32 {
	for len(n.pending) > 0 && n.pending[0][0]-seen <= 0 {
		n.seen, n.pending = n.pending[0][1], n.pending[1:]
	}
	return n.seen
}
