package home

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/routing"
)

const watchEvery = time.Second

// Watch keeps one connection to home until ctx ends. It learns home's name and terms, and which of the
// queues that yield to it it still defines, and which names it protects.
func (h *QMgr) Watch(ctx context.Context) {
	w := watcher{home: h}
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
	home    *QMgr
	conn    *client.Conn // or nil
	release func() bool

	// The survey of policies: the file that it is of, the names that are left, and when the next is due.
	surveyed *conf.File
	unasked  []string
	surveyAt time.Time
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
	if err != nil {
		return err
	}
	advanced, err := w.conn.AdvancedCapability()
	if err == nil {
		w.home.learnTerms(func(t *Terms) { t.Platform, t.DeadLetters, t.Advanced = platform, deadLetters, advanced })
	}
	w.surveyed = nil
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
			defined, err := w.ask(q.Name)
			if err != nil {
				return err
			}
			w.home.Learn(q.Name, defined)
		}
	}
	if err := w.surveyPolicies(table.File); err != nil {
		return err
	}
	return w.conn.Ping()
}

const (
	surveyEvery = time.Minute
	// surveyTurn bounds a look's time for the survey. In a cluster, home takes 10 s to refuse one name.
	surveyTurn = 200 * time.Millisecond
)

// surveyPolicies opens at home, a few at each look, the names that the gateway serves. Only an open
// shows a policy.
func (w *watcher) surveyPolicies(file *conf.File) error {
	if file != w.surveyed || len(w.unasked) == 0 && time.Now().After(w.surveyAt) {
		seen := browsePolicies(w.conn)
		if w.conn.Err() == nil {
			remember(w.home, policiesNote, "", seen)
		}
		w.surveyed, w.unasked = file, file.QueueNames()
		w.surveyAt = time.Now().Add(surveyEvery)
	}
	for began := time.Now(); len(w.unasked) > 0 && time.Since(began) < surveyTurn && w.conn.Err() == nil; {
		_, _ = w.ask(w.unasked[0]) // a refusal shows no policy
		w.unasked = w.unasked[1:]
	}
	return w.conn.Err()
}

func browsePolicies(conn *client.Conn) (seen Policies) {
	queue, err := conn.Open(mq.PolicyQueue, "", mq.OpenBrowse)
	if err == nil {
		_, err = queue.Get(client.Wanted{Selection: client.ByMsgID(mq.ID{}), Options: mq.GetBrowseFirst | mq.GetAcceptTruncated, Buffer: wire.PolicyRoom})
		_ = queue.Close(0) // a lost connection shows at the next call
	}
	return map[mq.Reason]Policies{mq.OK: SomePolicies, mq.NoMsgAvailable: NoPolicies, mq.UnknownObjectName: NoPolicyQueue}[mq.ReasonOf(err)]
}

// ask opens a queue, and learns of its policy. That outlasts the queue in MQ, so it does here too.
// 2035 means that the queue is there, so the gateway needs no authority over it.
func (w *watcher) ask(name string) (defined bool, err error) {
	queue, err := w.conn.Open(name, "", mq.OpenOutput)
	switch mq.ReasonOf(err) {
	case mq.UnknownObjectName:
		return false, nil
	case mq.NotAuthorized:
		return true, nil
	}
	if err != nil {
		return true, err
	}
	remember(w.home, protectsNote, name, queue.Protected)
	return true, queue.Close(0)
}
