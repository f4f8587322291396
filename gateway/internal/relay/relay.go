package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/auth"
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// retryEvery is how often a listener's relay tries to reach home again.
const retryEvery = time.Second

// Application is whom a relay connects for.
type Application struct {
	Login   auth.Login
	Connect wire.Connect
}

// Relay is one conversation's way to home. The conversation's goroutine uses it, unless a method says otherwise.
type Relay struct {
	home        *Home
	client      *transport.Conversation
	work        *txn.Work
	application Application

	line      *line                 // or nil
	dialling  *attempt              // or nil
	retryAt   time.Time             // when to dial next for a listener, or after a refusal
	refused   bool                  // home refused the last login
	atHomeID  atomic.Pointer[mq.ID] // the line's connection id
	midAnswer bool                  // part of a long answer has been passed on
	asked     bool                  // for home's name

	handlesMu      sync.Mutex        // held to change handles, and by others to read it
	handles        map[int32]*handle // by the client's number
	lastSubstitute int32
	// reconnectingUntil is set while the client opens again what it had before a reconnection.
	reconnectingUntil time.Time

	// The last that the client has said of the whole conversation, for telling a new line.
	state, transactionAllowed *wire.Segment
	// Asynchronous puts that no MQSTAT has covered, in and outside the unit of work; and those that a break has made unknowable.
	asyncInUnit, asyncOutside, asyncLost int32
	owesStat                             bool // home has had any since the last MQSTAT
}

// New returns a relay that connects when it is first needed.
func New(home *Home, c *transport.Conversation, work *txn.Work, a Application) *Relay {
	r := &Relay{home: home, client: c, work: work, application: a, handles: map[int32]*handle{}}
	if a.Connect.IsReconnection() {
		r.reconnectingUntil = time.Now().Add(time.Minute)
	}
	return r
}

// attempt is a connection being made. It has a goroutine of its own, so that a silent home holds up only the calls that need it.
type attempt struct {
	done   chan struct{}
	cancel context.CancelFunc
	line   *line
	err    error
}

func (r *Relay) startDialling() {
	ctx, cancel := context.WithCancel(r.client.Context())
	a := &attempt{done: make(chan struct{}), cancel: cancel}
	like := &client.Likeness{Header: r.client.Header(0, 0), Proposal: *r.client.Agreed(), Connect: r.application.Connect}
	r.dialling = a
	go func() { // finishDialling waits for it
		defer r.client.Wake()
		defer close(a.done)
		a.err = r.home.dial(r.application.Login, "", func(o client.Options) (string, error) {
			bare, err := client.DialBare(ctx, o, like)
			if err != nil {
				return "", err
			}
			a.line = startLine(bare, o.Timeout, r.client.Wake)
			return bare.QMgr, nil
		})
	}()
}

// LogIn makes the line at once, so that home judges the application's login. It fails with 2035 if home refuses that.
func (r *Relay) LogIn(patience time.Duration) error {
	r.startDialling()
	defer time.AfterFunc(patience, r.dialling.cancel).Stop()
	if err := r.finishDialling(); r.line == nil {
		return err
	}
	return nil
}

func (r *Relay) finishDialling() error {
	a := r.dialling
	<-a.done
	a.cancel()
	r.dialling, r.retryAt = nil, time.Now().Add(retryEvery)
	if reason := mq.ReasonOf(a.err); reason == mq.NotAuthorized || reason == mq.QDeleted {
		return a.err
	} else if a.err != nil {
		return beforeTheCall(&trouble{cause: a.err})
	}
	r.line = a.line
	if ours, theirs := r.client.Agreed(), &r.line.Agreed; ours.MaxTransmission > theirs.MaxTransmission || ours.Sharing > 0 && theirs.Sharing == 0 {
		return beforeTheCall(r.lose(errors.New("it takes shorter segments than this connection agreed to before home was seen, or shares no conversations; reconnect"), true))
	}
	r.atHomeID.Store(&r.line.ConnectionID)
	return beforeTheCall(r.repeat(r.state))
}

// reach makes sure of a line. It first takes what home has sent, which may be the end of the old one.
func (r *Relay) reach() error {
	if err := r.drain(); err != nil || r.line != nil {
		return err
	}
	if r.dialling == nil {
		r.startDialling()
	}
	return r.finishDialling()
}

// trouble is home being out of reach, or its line breaking. Any other error without a reason code is of the client's own socket.
type trouble struct {
	cause   error
	certain bool // the call is known to have had no effect
	unsent  bool // because home never had it
}

func (t *trouble) Error() string { return t.cause.Error() }

func isTrouble(err error) bool {
	_, is := errors.AsType[*trouble](err)
	return is
}

// beforeTheCall marks trouble that came before the application's own call was sent.
func beforeTheCall(err error) error {
	if t, is := errors.AsType[*trouble](err); is {
		t.certain, t.unsent = true, true
	}
	return err
}

// refusal gives trouble its reason code. Those for a broken connection would make the application give up
// the gateway, and its routed puts with it. lasting says that the call's effect would outlast the line.
func refusal(err error, lasting bool) error {
	switch t, is := errors.AsType[*trouble](err); {
	case !is:
		return err
	case lasting && !t.certain:
		return mq.CallInterrupted.Because("the home queue manager did not answer: %s", t.Error())
	}
	return mq.ResourceProblem.Because("the home queue manager cannot be reached: %s", err.Error())
}

// lose drops the line, and makes sure that the application hears of all that went with it.
func (r *Relay) lose(cause error, certain bool) error {
	if errors.Is(cause, io.EOF) {
		cause = errors.New("it closed the connection")
	}
	lost := r.line
	r.hangUp()
	if r.work.Has(txn.AtHome) {
		r.work.Doom(fmt.Errorf("the connection to the home queue manager broke during the unit of work: %s", cause.Error()))
	}
	r.asyncLost, r.asyncInUnit, r.asyncOutside = r.asyncLost+r.asyncInUnit+r.asyncOutside, 0, 0
	for _, h := range lost.handles {
		if !r.midAnswer {
			r.failWaitingGet(h, cause)
		}
	}
	return &trouble{cause: cause, certain: certain}
}

func (r *Relay) hangUp() {
	r.line.close()
	r.line = nil
	r.atHomeID.Store(nil)
}

// Close ends the line, which backs out at home.
func (r *Relay) Close() {
	if a := r.dialling; a != nil {
		a.cancel()
		<-a.done
		r.line, r.dialling = a.line, nil
	}
	if r.line != nil {
		r.hangUp()
	}
	r.handlesMu.Lock()
	defer r.handlesMu.Unlock()
	clear(r.handles)
}

// ConnectionID returns the id by which home knows the conversation, or zero. Any goroutine may call it.
func (r *Relay) ConnectionID() mq.ID { return *cmp.Or(r.atHomeID.Load(), &mq.ID{}) }

// HomeName returns home's name, or "". It waits for the gateway's first look at home, and
// then tries the application's own login once, which may work where the gateway's does not.
func (r *Relay) HomeName() string {
	name, _ := r.home.Name()
	if name != "" {
		return name
	}
	select {
	case <-r.home.tried:
	case <-r.client.Context().Done():
	}
	if name, _ = r.home.Name(); name == "" && r.application.Login.Password != "" && !r.asked {
		r.asked = true
		_ = r.reach() // the name stays unknown
		name, _ = r.home.Name()
	}
	return name
}
