// Package intake drains queues of other queue managers, its sources, into the gateway's own.
//
// To the rest of the gateway an intake is an application that gets at home and puts here, with the
// source as its home. So each batch is a span of package txn, which keeps its markers and settles
// its doubt, and each message goes through a handle as any put does.
package intake

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/local"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/report"
	"github.com/zmqdr/zmqdr/gateway/internal/resolve"
	"github.com/zmqdr/zmqdr/gateway/internal/routed"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/remote"
)

// Parts are what intakes use of the gateway. Only Tap may be nil.
type Parts struct {
	Site    *mqi.Site
	Names   *resolve.Names
	Router  *routed.Router
	Locals  *local.Queues
	Reports *report.Maker
	Work    *txn.Coordinator
	Dialer  *remote.Dialer
	Tap     link.Tap
}

// Set is a gateway's intakes. It is safe for concurrent use.
type Set struct {
	Parts
	began   time.Time
	changed chan struct{}

	mu      sync.Mutex
	runners map[string]*runner
	logins  map[txn.Place]*conf.Intake // by which each place was last reached, whatever the file says now
}

// NewSet returns one in which nothing runs yet.
func NewSet(parts Parts) *Set {
	return &Set{Parts: parts, began: time.Now(), changed: make(chan struct{}, 1), runners: map[string]*runner{}, logins: map[txn.Place]*conf.Intake{}}
}

// Run runs the intakes of the routing file in use, until ctx ends and their batches have.
func (s *Set) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	s.Follow()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		}
		s.mu.Lock()
		for name := range s.Site.File().Intakes {
			if s.runners[name] == nil {
				r := newRunner(ctx, s, name)
				s.runners[name] = r
				workers.Go(r.run)
			}
		}
		s.mu.Unlock()
	}
}

// Follow takes up a reload.
func (s *Set) Follow() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// definitionFor returns nil, and forgets the runner, if its intake has left the file.
func (s *Set) definitionFor(r *runner) *conf.Intake {
	s.mu.Lock()
	defer s.mu.Unlock()
	def := s.Site.File().Intakes[r.name]
	if def == nil {
		delete(s.runners, r.name)
	}
	return def
}

// reach tries also, if it is not "", and then each address of an intake's source.
func (s *Set) reach(name string, def *conf.Intake, also string, connect func(client.Options) error) error {
	meter := &link.Meter{Name: name, Tap: s.Tap}
	return s.Dialer.Reach(remote.Server{Connection: &def.Channel.Connection, Also: conf.Address(also), Meter: meter}, connect)
}

func (s *Set) noteLogin(at txn.Place, def *conf.Intake) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logins[at] = def
}

// Use is a [txn.OwnConnection] for the places of intakes. It is needed only for a first marker and
// for a doubt, so each use has a connection of its own.
func (s *Set) Use(ctx context.Context, at txn.Place, use func(*client.Conn) error) error {
	s.mu.Lock()
	logins := slices.Compact([]*conf.Intake{s.logins[at], s.Site.File().Intakes[at.Intake]})
	s.mu.Unlock()
	err := fmt.Errorf("intake %s has left the routing file, so there is no login for %s; put it back, or use zmqdr resolve", at.Intake, at.Address)
	for _, def := range logins {
		if def == nil {
			continue
		}
		var conn *client.Conn
		err = s.reach(at.Intake, def, at.Address, func(o client.Options) (err error) {
			conn, err = at.Dial(ctx, o)
			return err
		})
		if err == nil {
			defer context.AfterFunc(ctx, conn.Cut)()
			defer conn.Leave()
			return ExplainSync(def, use(conn))
		}
	}
	return err
}

// doubts returns an intake's batches that are prepared and not yet settled, oldest first.
func (s *Set) doubts(name string) []txn.Waiting {
	return slices.DeleteFunc(s.Work.Waiting(), func(w txn.Waiting) bool { return w.Intake != name })
}

// Statuses lists by name the intakes of the file, and any other that is still running or has a doubt.
func (s *Set) Statuses() (all []Status) {
	s.mu.Lock()
	runners := maps.Clone(s.runners)
	s.mu.Unlock()
	file := s.Site.File()
	names := slices.AppendSeq(slices.Collect(maps.Keys(file.Intakes)), maps.Keys(runners))
	for _, w := range s.Work.Waiting() {
		if w.Intake != "" {
			names = append(names, w.Intake)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		status, lastTaken := Status{State: Stopped, Since: s.began}, s.began
		if r := runners[name]; r != nil {
			status, lastTaken = r.shown()
			if status.State == Stopped && !stoppedNote.Has(s.Site.Store.Shared(), name) {
				status.State = Starting
			}
		}
		status.Name = name
		if def := file.Intakes[name]; def != nil {
			status.Queue = def.Source()
		}
		// Doubts are counted before the queues, so that one which is settled meanwhile is not missed.
		for _, doubt := range s.doubts(name) {
			status.Left += doubt.Messages
			// A batch that is merely being committed is prepared too, for a moment.
			if doubt.Problem != "" || status.State == Resolving || status.State == Stopped {
				status.InDoubt += doubt.Messages
				status.Problem = describe(doubt)
			}
		}
		if status.State == Stopped && status.Since.After(lastTaken) {
			lastTaken = status.Since // to cover what another gateway took, and movemsgs and a swing have mixed in
		}
		status.Left += onTheirWay(s.Site, lastTaken)
		all = append(all, status)
	}
	return all
}

func describe(doubt txn.Waiting) string {
	return fmt.Sprintf("batch %s is in doubt at the source: %s", doubt.ID, cmp.Or(doubt.Problem, "its markers have yet to be asked for"))
}
