// Package relay owns the handles at the home queue manager. A call goes there as the client wrote it, and the answer
// returns as home wrote it. Only numbers and names that would mean something else on the other side are rewritten.
//
// Home's trouble never breaks the application's connection. It fails the calls for home, and dooms a unit
// of work that has a part there. Handles open again when home returns, unless what they stood for is gone.
package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/auth"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/lockout"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/routing"
)

// What is learnt from home is stored, so that it holds while home is down, also after a restart.
const (
	nameNote  = "home/name"
	termsNote = "home/terms"
	lacksNote = "home/lacks/" // and a queue's name
)

const watchEvery = time.Second

// Terms are how home negotiates, and what it says of itself that an application asks before any other call.
type Terms struct {
	Manner      transport.Manner `json:"manner"`
	Platform    int32            `json:"platform"`
	DeadLetters string           `json:"dead_letter_queue"`
}

// Home is what the gateway knows of the home queue manager. It is safe for concurrent use.
type Home struct {
	site     *mqi.Site
	network  client.Network
	meter    *link.Meter
	accounts lockout.Accounts

	problem atomic.Pointer[string]
	terms   atomic.Pointer[Terms]
	tried   chan struct{} // closed after the first look
}

// NewHome recalls what was last learnt. network and tap may be nil.
func NewHome(site *mqi.Site, network client.Network, tap link.Tap) *Home {
	h := &Home{site: site, network: network, meter: &link.Meter{Name: "home", Tap: tap}, tried: make(chan struct{})}
	if terms := new(Terms); json.Unmarshal(site.Store.SharedNote(termsNote), terms) == nil {
		h.terms.Store(terms)
	}
	return h
}

// Name returns home's name if it is known, and why the last look at it failed.
func (h *Home) Name() (name, problem string) {
	home := h.site.File().Home
	if home == nil {
		return "", ""
	}
	return cmp.Or(home.Channel.QMgr, string(h.site.Store.SharedNote(nameNote))), *cmp.Or(h.problem.Load(), new(""))
}

// Terms returns home's as last seen, or nil.
func (h *Home) Terms() *Terms {
	if h.site.File().Home == nil {
		return nil
	}
	return h.terms.Load()
}

// firstLook is how long a gateway that has never seen its home keeps a new socket waiting to learn home's manner.
const firstLook = time.Second

// Manner returns how home negotiates, or nil if that is not known.
func (h *Home) Manner() *transport.Manner {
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

// Active reports whether a queue's routes are in use: it is not hidden, and does not yield to home.
// Until home has been asked, it is taken to define the name.
func (h *Home) Active(q *routing.Queue) bool {
	return !q.Hidden && (!q.YieldToHome || h.site.Store.SharedNote(lacksNote+q.Name) != nil)
}

func (h *Home) remember(key, value string) (changed bool) {
	if string(h.site.Store.SharedNote(key)) == value {
		return false
	}
	if err := h.site.Store.SetSharedNote(key, []byte(value)); err != nil {
		h.site.Log.Error("what was learnt from the home queue manager could not be stored", "error", err)
	}
	return true
}

// Learn records whether home defines a queue that yields to it.
func (h *Home) Learn(queue string, defined bool) {
	lacks := "1"
	if defined {
		lacks = ""
	}
	if h.remember(lacksNote+queue, lacks) {
		h.site.Log.Info("a queue that yields to home has changed sides", "queue", queue, "routed", !defined)
	}
}

func (h *Home) learnTerms(change func(*Terms)) {
	terms := *cmp.Or(h.terms.Load(), &Terms{})
	change(&terms)
	h.terms.Store(&terms)
	stored, _ := json.Marshal(terms) // it has only plain fields
	h.remember(termsNote, string(stored))
}

// dial tries first, if it is not "", and then each address in the file. connect returns the name to remember, or "".
// It logs in as the application if that gave a password, and otherwise as the file says.
func (h *Home) dial(as auth.Login, first conf.Address, connect func(client.Options) (qmgr string, err error)) (failure error) {
	home := h.site.File().Home
	if home == nil {
		return mq.QDeleted.Because("the home queue manager left the routing file")
	}
	addresses, account := home.Channel.Conname, (*lockout.Account)(nil)
	if as.Password == "" {
		account = h.accounts.For(&home.Channel)
		addresses = account.Order(addresses)
	}
	if first != "" && !slices.Contains(addresses, first) {
		addresses = append([]conf.Address{first}, addresses...)
	}
	for _, address := range addresses {
		if err := account.Barred(address); err != nil {
			failure = fmt.Errorf("home queue manager at %w", err)
			continue
		}
		o, err := client.OptionsFor(&home.Channel, address)
		if o.Network, o.Meter, o.Account = h.network, h.meter, account; as.Password != "" {
			o.User, o.Password = as.User, as.Password
		}
		var qmgr string
		if err == nil {
			if qmgr, err = connect(o); err == nil {
				if qmgr != "" {
					h.remember(nameNote, qmgr)
				}
				return nil
			}
		}
		if failure = fmt.Errorf("home queue manager at %s: %w", address, err); mq.ReasonOf(err) == mq.NotAuthorized {
			break
		}
	}
	return failure
}

// Connect makes a connection of the gateway's own. ctx bounds only that.
func (h *Home) Connect(ctx context.Context) (conn *client.Conn, err error) {
	err = h.dial(auth.Login{}, "", func(o client.Options) (string, error) {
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
