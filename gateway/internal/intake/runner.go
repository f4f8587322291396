package intake

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/remote"
)

const (
	// idleWait is how long a get waits on an empty source, and so how late a stop or a reload is seen.
	idleWait   = 250 * time.Millisecond
	roomEvery  = 20 * time.Millisecond
	depthEvery = time.Second
	// grace is how long the gateway's stop waits for a source to answer, before it cuts the connection.
	grace = 5 * time.Second
)

// runner is the goroutine of one intake: it connects, holds the source, and takes batch after batch.
type runner struct {
	set     *Set
	name    string
	life    context.Context
	work    *txn.Work
	putter  *putter
	backoff remote.Backoff
	sizes   sizes

	mu        sync.Mutex
	status    Status
	lastTaken time.Time
}

func newRunner(life context.Context, set *Set, name string) *runner {
	r := &runner{set: set, name: name, life: life, work: set.Work.NewWork(life, func() {}), status: Status{State: Starting, Since: time.Now()}}
	r.putter = newPutter(life, &set.Parts, r.work, name)
	r.lastTaken = time.Now() // an earlier run may have taken anything that is here
	return r
}

func (r *runner) shown() (Status, time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status, r.lastTaken
}

func (r *runner) update(change func(*Status)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.status)
}

// enter shows a state, and why it is that if why is not nil.
func (r *runner) enter(state State, why error) {
	before, _ := r.shown()
	problem := ""
	if why != nil {
		problem = why.Error()
	}
	r.update(func(s *Status) {
		if s.State != state {
			s.Since = time.Now()
		}
		s.State, s.Problem = state, problem
	})
	if state == Retrying && problem != before.Problem {
		r.set.Site.Log.Warn("an intake cannot drain its source", "intake", r.name, "error", why)
	}
}

func (r *runner) pause(d time.Duration) {
	select {
	case <-r.life.Done():
	case <-time.After(d):
	}
}

var errQuiescing = errors.New("the gateway is quiescing")

// rest returns the state in which the intake must leave the source alone, or "".
func (r *runner) rest() (State, error) {
	switch site := r.set.Site; {
	case stoppedNote.Has(site.Store.Shared(), r.name):
		return Stopped, nil
	case site.Quiescing.Load():
		return StandingBy, errQuiescing
	}
	return "", nil
}

func (r *runner) run() {
	defer r.putter.closeAll()
	select {
	case <-r.set.Router.Ready:
	case <-r.life.Done():
	}
	for r.life.Err() == nil {
		def := r.set.definitionFor(r)
		if def == nil {
			return
		}
		state, why := r.rest()
		if state == "" && len(r.set.doubts(r.name)) > 0 {
			state = Resolving // by the coordinator
		}
		if state != "" {
			r.enter(state, why)
			r.pause(idleWait)
			continue
		}
		if before, _ := r.shown(); before.State != Retrying {
			r.enter(Starting, nil)
		}
		if err := r.connect(def); err != nil && r.life.Err() == nil {
			r.enter(Retrying, err)
			r.pause(r.backoff.Next(time.Now()))
		}
	}
}

// current returns the intake's definition, or nil if a connection that was made under def must end.
func (r *runner) current(def *conf.Intake) *conf.Intake {
	now := r.set.Site.File().Intakes[r.name]
	if state, _ := r.rest(); state != "" || now == nil || r.life.Err() != nil {
		return nil
	}
	if now != def && (now.Queue != def.Queue || now.TransmissionQueue != def.TransmissionQueue || !reflect.DeepEqual(now.Channel, def.Channel)) {
		return nil
	}
	return now
}

// connect drains the source on one connection, until that fails or must end.
func (r *runner) connect(def *conf.Intake) error {
	c := &connection{def: def}
	err := r.set.reach(r.name, def, "", func(o client.Options) (err error) {
		if c.conn, err = client.Dial(r.life, o); err == nil {
			c.at = txn.Place{QMgrID: c.conn.QMgrID, Address: o.Address, Intake: r.name}
		}
		return err
	})
	if err != nil {
		return err
	}
	defer context.AfterFunc(r.life, func() {
		select {
		case <-c.conn.Broken():
		case <-time.After(grace):
			c.conn.Cut()
		}
	})()
	defer c.conn.Leave()
	r.set.noteLogin(c.at, def)
	r.update(func(s *Status) { s.QMgr = c.conn.QMgr })
	if err := r.open(c); err != nil || c.queue == nil {
		return err
	}
	if c.markers, err = c.conn.OpenSyncQueue(def.Channel.SyncQueue); err != nil {
		return ExplainSync(def, err)
	}
	r.set.Site.Audit.Info("intake", "name", r.name, "queue", def.Source(), "qmgr", c.conn.QMgr, "address", c.at.Address)
	r.work.Home = c
	r.work.RenewBarrier() // since another gateway may have had the source until now
	return r.drain(c)
}

// open waits for the source to be free. It leaves c without a queue if the connection must end first.
func (r *runner) open(c *connection) error {
	for r.current(c.def) != nil {
		var found Findings
		c.queue, found = Open(c.conn, c.def)
		c.backlog = found.Depth
		r.update(func(s *Status) { s.SourceDepth, s.Warnings = found.Depth, found.Warnings })
		switch mq.ReasonOf(found.Problem) {
		case mq.ObjectInUse:
			r.enter(StandingBy, found.Problem)
		case mq.GetInhibited:
			r.enter(Retrying, found.Problem)
		default:
			return found.Problem
		}
		r.pause(r.backoff.Next(time.Now()))
	}
	return nil
}

func (r *runner) drain(c *connection) error {
	// A commit with no messages shows that markers work, before any message is at stake.
	if err := r.commit(c, batch{}); err != nil {
		return err
	}
	for depthSeen := time.Now(); ; {
		lacking := r.putter.room.lacking(c.def, r.sizes.retake > 0)
		// The state is shown before a stop is looked for, so whoever waits for one sees it.
		if lacking != nil {
			r.enter(WaitingForRoom, lacking)
		} else {
			r.enter(Draining, nil)
		}
		def := r.current(c.def)
		switch {
		case def == nil:
			return r.seal(c)
		case len(r.set.doubts(r.name)) > 0: // which movemsgs has brought
			return nil
		case def != c.def:
			c.def = def
			continue
		case lacking != nil:
			if err := r.seal(c); err != nil {
				return err
			}
			r.pause(roomEvery)
		default:
			if err := r.takeBatch(c); err != nil {
				return explain(def, err)
			}
			r.backoff = remote.Backoff{}
		}
		if time.Since(depthSeen) >= depthEvery {
			depthSeen = time.Now()
			depth, _, err := c.queue.Inquire(mq.AttrCurrentDepth)
			if err != nil {
				return explain(def, err)
			}
			c.backlog = int(max(depth[0], 0))
			r.update(func(s *Status) { s.SourceDepth = c.backlog })
		}
	}
}
