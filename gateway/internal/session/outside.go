package session

import (
	"github.com/zmqdr/zmqdr/gateway/internal/local"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/relay"
	"github.com/zmqdr/zmqdr/gateway/internal/routed"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/routing"
)

// outside is a connected session as other goroutines see it. It is a [fleet.Session].
type outside struct {
	handles *handles
	recalls *recalls
	relay   *relay.Relay
	reader  *local.Reader
	work    *txn.Work
}

func (o outside) Handles() (shown []mqi.Shown) {
	for _, h := range o.handles.sorted() {
		if queue := h.Shown(); queue.Queue != "" {
			shown = append(shown, queue)
		}
	}
	return append(shown, o.relay.Handles.Shown()...)
}

func (o outside) MayStore() bool { return o.work.Admitted() }

func (o outside) Interrupt(reason mq.Reason) mq.ID {
	o.reader.Interrupt(reason)
	return o.relay.Conn.ConnectionID()
}

func (o outside) Recall(q *routing.Queue, xmitq string) (count int) {
	for _, h := range o.handles.sorted() {
		if queue, is := h.(*routed.Handle); is && queue.Uses(q, xmitq) {
			o.recalls.ask(queue)
			count++
		}
	}
	return count
}
