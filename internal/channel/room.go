package channel

import (
	"fmt"
	"maps"
	"time"

	"github.com/zmqdr/zmqdr/internal/channel/driver"
	"github.com/zmqdr/zmqdr/xmitq"
)

// A batch counts towards its remote queue's MAXDEPTH before any of it can be got, so a large one could fill
// that queue for other putters, however fast it is read. A batch therefore holds more than the usual number
// of messages for a queue only within a tenth of the room that the queue is known to have.

const (
	partOfRoom = 10
	// roomHolds is how long an answer is used, if the queue is deep enough for any batch.
	roomHolds = 5 * time.Second
	// refusalHolds spares a target that forbids inquiries a stream of authority failures.
	refusalHolds = 5 * time.Minute
)

// room is how many more messages a remote queue takes, if it has not been read since it was asked about.
type room struct {
	messages int
	until    time.Time
	refused  bool
}

// shares is how many more messages one batch may hold for each remote queue.
type shares map[xmitq.Address]*share

type share struct {
	left  int
	grown bool // it has had its part of the room
}

// fits counts one more message for a remote queue, if the batch may hold it.
func (s *session) fits(batch shares, address xmitq.Address, w *window) (bool, error) {
	if _, hasDepth := s.target.(driver.Inquirer); w.size <= w.usual || !hasDepth {
		return true, nil
	}
	its := batch[address]
	if its == nil {
		its = &share{left: w.usual}
		batch[address] = its
	}
	if its.left == 0 && !its.grown {
		most, err := s.takeRoom(address)
		if err != nil {
			return false, err
		}
		its.left, its.grown = most-w.usual, true
	}
	its.left--
	return its.left >= 0, nil
}

// takeRoom returns the part of a remote queue's room that one batch may use, which is 0 if that is unknown.
func (s *session) takeRoom(address xmitq.Address) (int, error) {
	r := s.rooms[address]
	if time.Now().After(r.until) || !r.refused && r.messages < partOfRoom*largestBatch {
		maps.DeleteFunc(s.rooms, func(_ xmitq.Address, old room) bool { return time.Now().After(old.until) })
		switch seen, err := s.target.(driver.Inquirer).Inquire(address); {
		case driver.IsRefusal(err):
			r = room{refused: true, until: time.Now().Add(refusalHolds)}
			s.warn(fmt.Sprintf("batches for %s do not grow to fill the link, since its room is unknown: %v; allow the inquiry, or set batch_size", address.Queue, err))
		case err != nil:
			return 0, err
		default:
			r = room{messages: seen.MaxDepth - seen.Depth, until: time.Now().Add(roomHolds)}
		}
	}
	part := min(r.messages/partOfRoom, largestBatch)
	r.messages -= part
	s.rooms[address] = r
	return part, nil
}
