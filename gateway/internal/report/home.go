package report

import (
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/xmitq"
)

// batch is how many reports go home in one unit of work.
const batch = 100

// SendHome delivers the reports that wait for the home queue manager. Home commits
// first, so a break between the two commits repeats a batch and never loses one.
func SendHome(store *xmitq.Store, home *client.Conn) error {
	u, queue := store.Begin(), store.Queue(mq.HomeReportsQueue)
	defer u.Release()
	for {
		m, err := u.Take(queue, xmitq.Selector{})
		if m != nil {
			err = send(store, u, m, home)
		}
		if err == nil && u.Len() > 0 && (m == nil || u.Len() >= batch) {
			if err = home.Commit(); err == nil {
				err = u.Commit()
			}
		}
		if m == nil || err != nil {
			return err
		}
	}
}

// send dead-letters a report that home refuses, as a queue manager would.
func send(store *xmitq.Store, u *xmitq.Unit, m *xmitq.Message, home *client.Conn) error {
	body, again := m.Open(), m.Open()
	defer body.Close()
	defer again.Close()
	object := wire.NewObject(mq.ObjectQueue, m.Address.Queue, m.Address.QMgr)
	_, err := home.Put1(&wire.Put1{Object: object, Put: *client.NewPut(m.Descriptor, mq.PutSyncpoint|mq.PutSyncResponse|mq.PutFailIfQuiescing, m.Size)}, body)
	if reason := mq.ReasonOf(err); reason != mq.OK && home.Err() == nil {
		return u.Put(deadLetter(store, &xmitq.Put{Descriptor: m.Descriptor, Body: again, Size: m.Size}, m.Address, reason))
	}
	return err
}
