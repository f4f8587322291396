package relay

import (
	"cmp"
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/routing"
)

// Watch keeps one connection to home until ctx ends. It learns home's name and terms, and which of the
// queues that yield to it it still defines. Each second it also runs chore there.
func (h *Home) Watch(ctx context.Context, chore func(*client.Conn) error) {
	w := watcher{home: h, chore: chore}
	defer w.hangUp()
	var dialled *conf.Home
	tried := sync.OnceFunc(func() { close(h.tried) })
	defer tried()
	for {
		table := h.site.Table()
		if !reflect.DeepEqual(table.File.Home, dialled) {
			w.hangUp()
			dialled = table.File.Home
		}
		if dialled != nil {
			problem := ""
			if err := w.look(ctx, table); err != nil {
				problem = err.Error()
				w.hangUp()
			}
			h.problem.Store(&problem)
		}
		tried()
		select {
		case <-ctx.Done():
			return
		case <-time.After(watchEvery):
		}
	}
}

type watcher struct {
	home    *Home
	chore   func(*client.Conn) error
	conn    *client.Conn // or nil
	release func() bool
}

func (w *watcher) hangUp() {
	if w.conn != nil {
		w.conn.Leave()
		w.release()
		w.conn = nil
	}
}

func (w *watcher) connect(ctx context.Context) (err error) {
	if w.conn, err = w.home.Connect(ctx); err != nil {
		return err
	}
	w.release = context.AfterFunc(ctx, w.conn.Cut)
	platform, deadLetters, err := w.conn.Describe()
	if err == nil {
		w.home.learnTerms(func(t *Terms) { t.Platform, t.DeadLetters = platform, deadLetters })
	}
	return err
}

func (w *watcher) look(ctx context.Context, table *routing.Table) error {
	if w.conn == nil {
		if err := w.connect(ctx); err != nil {
			return err
		}
	}
	for _, q := range table.Queues() {
		if q.YieldToHome {
			defined, err := defines(w.conn, q.Name)
			if err != nil {
				return err
			}
			w.home.Learn(q.Name, defined)
		}
	}
	return cmp.Or(w.chore(w.conn), w.conn.Ping())
}

// defines takes 2035 to mean that the queue is there, so the gateway needs no authority over it.
func defines(conn *client.Conn, name string) (bool, error) {
	queue, err := conn.Open(name, "", mq.OpenOutput)
	switch reason := mq.ReasonOf(err); {
	case err == nil:
		return true, queue.Close(0)
	case reason == mq.UnknownObjectName || reason == mq.NotAuthorized:
		return reason == mq.NotAuthorized, nil
	}
	return false, err
}
