package test

import (
	"context"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/rig"
)

// producer puts units of work through one handle after another, and writes down what it is told.
type producer struct {
	*torture
	number        int
	bind, address string
	random        *rand.Rand
}

func (p *producer) run(ctx context.Context) {
	for ctx.Err() == nil {
		conn, err := client.Dial(ctx, client.Options{Address: p.address, Channel: rig.Channel})
		if err != nil {
			time.Sleep(10 * time.Millisecond)
			continue
		}
		for ctx.Err() == nil && err == nil {
			err = p.useHandle(ctx, conn)
		}
		if conn.Close(); mq.ReasonOf(err) == mq.QSpaceNotAvailable {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

func (p *producer) useHandle(ctx context.Context, conn *client.Conn) error {
	handleID := int(p.lastID.Add(1))
	queue, err := conn.Open(p.bind, "", mq.OpenOutput)
	for left := 1 + p.random.IntN(60); err == nil && left > 0 && ctx.Err() == nil; left-- {
		u := &unit{producer: p.number, id: int(p.lastID.Add(1)), messages: 1 + p.random.IntN(2)*p.random.IntN(20)}
		u.affinity = map[string]int{"open": handleID, "commit": u.id, "group": u.id}[p.bind]
		if u.outcome, err = p.putUnit(conn, queue, u); u.outcome == committed {
			p.committed.Add(int64(u.messages))
		}
		p.mu.Lock()
		p.units[u.id], u.nextID = u, int(p.lastID.Load())+1
		p.mu.Unlock()
	}
	if err != nil {
		return err
	}
	return queue.Close(0)
}

func (p *producer) putUnit(conn *client.Conn, queue *client.Queue, u *unit) (outcome, error) {
	var err error
	for n := 0; n < u.messages && err == nil; n++ {
		d, options, body := mq.NewDescriptor(), int32(0), bodyOf(messageID{u.id, n})
		if d.CorrelID = u.keyOf(n); u.messages > 1 {
			options = mq.PutSyncpoint | mq.PutLogicalOrder
			if d.MsgFlags = mq.FlagInGroup; n == u.messages-1 {
				d.MsgFlags = mq.FlagLastInGroup
			}
		}
		_, err = queue.Put(client.NewPut(d, options, len(body)), strings.NewReader(body))
	}
	switch {
	case u.messages == 1:
	case err != nil:
		return failed, err
	case p.random.IntN(10) == 0:
		return failed, conn.Backout()
	default:
		err = conn.Commit()
	}
	if err == nil {
		return committed, nil
	} else if mq.ReasonOf(err) != mq.OK {
		return failed, err
	}
	return unknown, err
}
