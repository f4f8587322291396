package gateway

import (
	"cmp"
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/lockout"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/routing"
)

// What is learnt from home is stored, so that it holds while home is down, also after a restart.
const (
	homeNameNote   = "home/name"
	homeLacksNote  = "home/lacks/" // and a queue's name
	homeWatchEvery = time.Second
)

// homeWatch is the gateway's own view of the home queue manager.
type homeWatch struct {
	meter    *link.Meter
	accounts lockout.Accounts
	problem  atomic.Pointer[string]
	tried    chan struct{}
}

// Active reports whether a queue's routes are in use: it is not hidden, and does not yield to home.
// Until home has been asked, it is taken to define the name.
func (g *Gateway) Active(q *routing.Queue) bool {
	return !q.Hidden && (!q.YieldToHome || g.store.Note(homeLacksNote+q.Name) != nil)
}

// Home returns the home queue manager's name if it is known, and why the last look at it failed.
func (g *Gateway) Home() (name, problem string) {
	home := g.Table().File.Home
	if home == nil {
		return "", ""
	}
	return cmp.Or(home.Channel.QMgr, string(g.store.Note(homeNameNote))), *cmp.Or(g.home.problem.Load(), new(""))
}

func (c *conversation) homeName() string {
	name, _ := c.Home()
	if name != "" {
		return name
	}
	select {
	case <-c.home.tried:
	case <-c.ctx.Done():
	}
	if name, _ = c.Home(); name == "" && c.login.password != "" && !c.askedHomeName {
		c.askedHomeName = true
		_, _ = c.homeConn() // the application's login may work where the gateway's does not
		name, _ = c.Home()
	}
	return name
}

func (g *Gateway) rememberAboutHome(key, value string) (changed bool) {
	if string(g.store.Note(key)) == value {
		return false
	}
	if err := g.store.SetNote(key, []byte(value)); err != nil {
		g.log.Error("what was learnt from the home queue manager could not be stored", "error", err)
	}
	return true
}

func (g *Gateway) learnFromHome(queue string, defined bool) {
	lacks := "1"
	if defined {
		lacks = ""
	}
	if g.rememberAboutHome(homeLacksNote+queue, lacks) {
		g.log.Info("a queue that yields to home has changed sides", "queue", queue, "routed", !defined)
	}
}

// watchHome learns home's name, and which of the queues that yield to it it still defines.
func (g *Gateway) watchHome(ctx context.Context) {
	var session homeConnection
	defer session.close()
	var dialled *conf.Home
	tried := sync.OnceFunc(func() { close(g.home.tried) })
	defer tried()
	for {
		table := g.Table()
		if home := table.File.Home; !reflect.DeepEqual(home, dialled) {
			session.close()
			dialled = home
		}
		if dialled != nil {
			problem := ""
			if err := g.lookAtHome(ctx, table, &session); err != nil {
				problem = err.Error()
				session.close()
			}
			g.home.problem.Store(&problem)
		}
		tried()
		select {
		case <-ctx.Done():
			return
		case <-time.After(homeWatchEvery):
		}
	}
}

func (g *Gateway) lookAtHome(ctx context.Context, table *routing.Table, session *homeConnection) error {
	if session.conn == nil {
		conn, err := g.dialHome(ctx, table.File.Home, "zmqdr", login{})
		if err != nil {
			return err
		}
		*session = homeConnection{conn, context.AfterFunc(ctx, conn.Cut)}
	}
	for _, q := range table.Queues() {
		if q.YieldToHome {
			defined, err := defines(session.conn, q.Name)
			if err != nil {
				return err
			}
			g.learnFromHome(q.Name, defined)
		}
	}
	return session.conn.Ping()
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
