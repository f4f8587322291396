// Package home is what the gateway knows of the home queue manager, and how it connects there.
// What it learns is stored, so that it holds while home is down, also after a restart.
package home

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/auth"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/internal/remote"
	"github.com/zmqdr/zmqdr/xmitq/note"
)

// The notes are shared by a pool. A flag's name is a queue's, and the others have none.
var (
	nameNote     = note.Text[string]("home/name")
	termsNote    = note.JSON[Terms]("home/terms")
	policiesNote = note.Text[Policies]("home/policies")
	lacksNote    = flagNote("home/lacks/")
	protectsNote = flagNote("home/protects/")
)

// flagNote differs from [note.Flag] in the byte that it stores.
func flagNote(prefix string) note.Kind[bool] {
	return note.New(prefix, func(bool) []byte { return []byte("1") }, func([]byte) (bool, error) { return true, nil })
}

// Terms are how home negotiates, and what it says of itself that an application asks before any other call.
type Terms struct {
	Manner      transport.Manner `json:"manner"`
	Platform    int32            `json:"platform"`
	DeadLetters string           `json:"dead_letter_queue"`
	Advanced    int32            `json:"advanced,omitempty"` // ADVCAP
}

// QMgr is the home queue manager. It is safe for concurrent use.
type QMgr struct {
	site   *mqi.Site
	dialer *remote.Dialer
	meter  *link.Meter

	problem atomic.Pointer[string]
	terms   atomic.Pointer[Terms]
	tried   chan struct{}
}

// New recalls what was last learnt. tap may be nil.
func New(site *mqi.Site, dialer *remote.Dialer, tap link.Tap) *QMgr {
	h := &QMgr{site: site, dialer: dialer, meter: &link.Meter{Name: "home", Tap: tap}, tried: make(chan struct{})}
	if terms := termsNote.Get(site.Store.Shared(), ""); terms != (Terms{}) {
		h.terms.Store(&terms)
	}
	return h
}

// Name returns home's name if it is known, and why the last look at it failed.
func (h *QMgr) Name() (name, problem string) {
	home := h.site.File().Home
	if home == nil {
		return "", ""
	}
	return cmp.Or(home.Channel.QMgr, nameNote.Get(h.site.Store.Shared(), "")), *cmp.Or(h.problem.Load(), new(""))
}

// Tried is closed after the gateway's first look at home.
func (h *QMgr) Tried() <-chan struct{} { return h.tried }

// Terms returns home's as last seen, or nil.
func (h *QMgr) Terms() *Terms {
	if h.site.File().Home == nil {
		return nil
	}
	return h.terms.Load()
}

// firstLook is how long a gateway that has never seen its home keeps a new socket waiting to learn
// home's manner.
const firstLook = time.Second

// Manner returns how home negotiates, or nil if that is not known.
func (h *QMgr) Manner() *transport.Manner {
	if h.site.File().Home != nil && h.Terms() == nil {
		select {
		case <-h.tried:
		case <-time.After(firstLook):
		}
	}
	if terms := h.Terms(); terms != nil {
		return &terms.Manner
	}
	return nil
}

// Lacks reports whether home is known not to define a queue that yields to it.
func (h *QMgr) Lacks(queue string) bool { return lacksNote.Has(h.site.Store.Shared(), queue) }

// Policies is what home's policy queue was last seen to hold. It is "" if that has never been seen.
type Policies string

// The values of [Policies].
const (
	NoPolicyQueue Policies = "no queue"
	NoPolicies    Policies = "none"
	SomePolicies  Policies = "some"
)

// Policies says whether home uses Advanced Message Security.
func (h *QMgr) Policies() Policies { return policiesNote.Get(h.site.Store.Shared(), "") }

// Protects reports whether home had a policy of Advanced Message Security for a queue when it last opened that.
func (h *QMgr) Protects(queue string) bool {
	return h.site.File().Home != nil && protectsNote.Has(h.site.Store.Shared(), queue)
}

func remember[T any](h *QMgr, kind note.Kind[T], name string, value T) (changed bool) {
	notes := h.site.Store.Shared()
	if kind.Holds(notes, name, value) {
		return false
	}
	if err := kind.Set(notes, name, value); err != nil {
		h.site.Log.Error("what was learnt from the home queue manager could not be stored", "error", err)
	}
	return true
}

// Learn records whether home defines a queue that yields to it.
func (h *QMgr) Learn(queue string, defined bool) {
	if remember(h, lacksNote, queue, !defined) {
		h.site.Log.Info("a queue that yields to home has changed sides", "queue", queue, "routed", !defined)
	}
}

func (h *QMgr) learnTerms(change func(*Terms)) {
	terms := *cmp.Or(h.terms.Load(), &Terms{})
	change(&terms)
	h.terms.Store(&terms)
	remember(h, termsNote, "", terms)
}

// Dial tries first, if it is not "", and then each address in the file. It logs in as an application,
// or with nil as the gateway. connect returns the name to remember, or "".
func (h *QMgr) Dial(as *auth.Login, first conf.Address, connect func(client.Options) (qmgr string, err error)) error {
	home := h.site.File().Home
	if home == nil {
		return mq.QDeleted.Because("the home queue manager left the routing file")
	}
	server := remote.Server{Connection: &home.Channel, Also: first, As: (*remote.Login)(as), Meter: h.meter}
	switch {
	case as == nil || as.Password != "":
	case home.LendLogin:
		server.As = nil
	default:
		server.Connection = new(home.Channel.WithoutLogin())
	}
	err := h.dialer.Reach(server, func(o client.Options) error {
		qmgr, err := connect(o)
		if qmgr != "" {
			remember(h, nameNote, "", qmgr)
		}
		return err
	})
	switch {
	case err == nil:
		return nil
	case home.Channel.HasLogin() && !server.HasLogin() && mq.ReasonOf(err) != mq.HostNotAvailable:
		return fmt.Errorf("home queue manager at %w; the application gave no password, so give it one, or write home.lend_login: true", err)
	}
	return fmt.Errorf("home queue manager at %w", err)
}

// Connect makes a connection of the gateway's own. ctx bounds only that.
func (h *QMgr) Connect(ctx context.Context) (conn *client.Conn, err error) {
	err = h.Dial(nil, "", func(o client.Options) (string, error) {
		o.Agreed = func(header wire.Header, agreed wire.Initial) {
			h.learnTerms(func(t *Terms) { t.Manner = mannerOf(&header, &agreed) })
		}
		if conn, err = client.Dial(ctx, o); err != nil {
			return "", err
		}
		return conn.QMgr, nil
	})
	return conn, err
}

func mannerOf(header *wire.Header, agreed *wire.Initial) transport.Manner {
	m := transport.Manner{BigEndian: header.BigEndian, Level: agreed.Level, Transmission: agreed.MaxTransmission, Shares: agreed.Sharing > 0}
	for i, proposed := range wire.NewInitial().Capabilities {
		m.Refused[i] = proposed &^ agreed.Capabilities[i]
	}
	return m
}
