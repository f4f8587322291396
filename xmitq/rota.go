package xmitq

import (
	"container/list"
	"iter"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// rota is the order in which a queue's lanes are read: by priority, and within one priority by turns.
// It holds only the lanes that have messages. A transmission queue may have one for each of many
// thousands of reply addresses, so no change to it looks at the other lanes. It needs the index's lock.
type rota [mq.MaxPriority + 1]list.List

// join puts l last among the lanes of its priority, unless it has a place.
func (r *rota) join(l *lane) {
	if l.turn == nil {
		l.turn = r[l.key.Priority].PushBack(l)
	}
}

func (r *rota) leave(l *lane) {
	r[l.key.Priority].Remove(l.turn)
	l.turn = nil
}

// giveWay lets the other lanes of l's priority be read first, so that none starves.
func (r *rota) giveWay(l *lane) { r[l.key.Priority].MoveToBack(l.turn) }

// from yields every lane, highest priority first. Among those of start's priority it begins at
// start and goes round. start may be nil.
func (r *rota) from(start *lane) iter.Seq[*lane] {
	return func(yield func(*lane) bool) {
		for priority := mq.MaxPriority; priority >= 0; priority-- {
			lanes := &r[priority]
			turn := lanes.Front()
			if start != nil && start.turn != nil && int(start.key.Priority) == priority {
				turn = start.turn
			}
			for range lanes.Len() {
				if !yield(turn.Value.(*lane)) {
					return
				}
				turn = turn.Next()
				if turn == nil {
					turn = lanes.Front()
				}
			}
		}
	}
}
