package test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/rig"
	"github.com/zmqdr/zmqdr/internal/stage"
)

// This file has the torture test's faults in which a target does what IBM's documents say that one can.

// reasonToRefuse picks one message in 500, for one of several reasons. The last is in no table.
func reasonToRefuse(id messageID) mq.Reason {
	if n := id.unit*37 + id.n; n%500 == 0 {
		return []mq.Reason{2141, 2490, mq.MsgTooBigForQ, 2999}[n/500%4]
	}
	return mq.OK
}

// act gives a target a script, on top of its refusals of single messages.
func (r *torture) act(target int, script stage.Script) {
	others := script.Put
	script.Put = func(p stage.Put) mq.Reason {
		var id messageID
		if _, err := fmt.Sscanf(p.Head, "%d %d ", &id.unit, &id.n); err == nil && reasonToRefuse(id) != mq.OK {
			return reasonToRefuse(id)
		} else if others != nil {
			return others(p)
		}
		return mq.OK
	}
	r.actors[target].Follow(script)
}

// forAWhile has every target follow a script until it has acted, and work has gone on.
func (r *torture) forAWhile(script func(acted func()) stage.Script) {
	done := make(chan struct{})
	s := script(sync.OnceFunc(func() { close(done) }))
	for target := range r.actors {
		r.act(target, s)
	}
	happens(r.t, "a target to act", done)
	r.awaitProgress()
	for target := range r.actors {
		r.act(target, stage.Script{})
	}
}

func (r *torture) dropPuts() {
	every, puts := int64(1+r.random.IntN(40)), new(atomic.Int64)
	r.forAWhile(func(acted func()) stage.Script {
		return stage.Script{Put: func(stage.Put) mq.Reason {
			// A channel that has given up asynchronous puts counts as having met the fault.
			if puts.Add(1)%every != 0 {
				return mq.OK
			}
			acted()
			return stage.Drop
		}}
	})
}

// quiesceTarget answers a put with 2202, or a commit with 2203 though it takes effect.
func (r *torture) quiesceTarget() {
	atCommit := r.random.IntN(2) == 0
	r.forAWhile(func(acted func()) stage.Script {
		if atCommit {
			return stage.Script{Commit: func([]stage.Put) mq.Reason { acted(); return mq.ConnectionStopping }}
		}
		return stage.Script{Put: func(stage.Put) mq.Reason { acted(); return mq.ConnectionQuiescing }}
	})
}

// fillTarget fills a queue, or the log, part of the way through a batch.
func (r *torture) fillTarget() {
	reason, room := []mq.Reason{mq.QFull, mq.ResourceProblem}[r.random.IntN(2)], new(atomic.Int64)
	room.Store(int64(r.random.IntN(100)))
	r.forAWhile(func(acted func()) stage.Script {
		return stage.Script{Put: func(p stage.Put) mq.Reason {
			if reason == mq.QFull && p.Queue == "SYNC" || room.Add(-1) >= 0 {
				return mq.OK
			}
			acted()
			return reason
		}}
	})
}

// deadLetters empties the dead-letter queue. It demands that it hold only refused messages, each with its reason, and that none of those arrived.
func (r *torture) deadLetters(arrivals [][]messageID) (ids []messageID) {
	for _, letter := range takeAll(r.t, r.gateway, mq.DeadLetterQueue) {
		var header mq.DeadLetterHeader
		body, err := field.Decode([]byte(letter), field.Format{BigEndian: true}, &header)
		rig.Must(r.t, err)
		id := parseID(string(body))
		same(r.t, fmt.Sprint("the reason of dead letter ", id), []any{r.refusesSome, header.Reason}, []any{true, reasonToRefuse(id)})
		ids = append(ids, id)
	}
	arrived := slices.ContainsFunc(slices.Concat(arrivals...), func(id messageID) bool { return reasonToRefuse(id) != mq.OK })
	same(r.t, "a refused message arrived", r.refusesSome && arrived, false)
	return ids
}
