package txn

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// record is what the store keeps with a prepared unit. Its JSON is part of the store's format.
type record struct {
	ID    string    `json:"id"` // the operator's name for it
	Since time.Time `json:"since"`

	// XID is set for a branch that its transaction manager decides. One without is the gateway's to decide.
	XID  *wire.XID `json:"xid,omitempty"`
	User string    `json:"user,omitempty"`
	// Home is the branch at home, until that has been told the decision.
	Home *homeBranch `json:"home,omitempty"`
	// Span is set for a plain unit of work that home's commit decides.
	Span *span `json:"span,omitempty"`
	// Follows is the ID of a span in doubt. This unit is committed, and only waits so as not to
	// overtake that one.
	Follows string `json:"follows,omitempty"`
	Order   int    `json:"order,omitempty"`

	Decision  decision  `json:"decision,omitempty"`
	Heuristic mq.XACode `json:"heuristic,omitempty"` // reported until the branch is forgotten
}

type decision string

const (
	committed  decision = "commit"
	rolledBack decision = "rollback"
)

func decisionOf(commit bool) decision {
	if commit {
		return committed
	}
	return rolledBack
}

// homeBranch has an XID of the gateway's own. With the application's, a transaction manager
// that recovered directly at home would decide that half alone, and later roll ours back.
type homeBranch struct {
	Place
	XID wire.XID `json:"xid"`
}

// homeFormat is "zmqd".
const homeFormat = 0x7A6D7164

func newHomeBranch(at Place, storeID string) *homeBranch {
	id := mq.RandomID()
	return &homeBranch{at, wire.XID{Format: homeFormat, Global: string(id[:]), Branch: storeID}}
}

// span is how to ask home whether it committed: by which of two markers is on its sync queue.
type span struct {
	chain
	Store    string `json:"store"` // whose chain it is
	Number   int    `json:"chain"`
	Previous mq.ID  `json:"previous"`
}

func (r *record) isOfIntake() bool { return r.Span != nil && r.Span.Intake != "" }

// isFinished reports whether nothing is left to store.
func (r *record) isFinished() bool { return r.Decision != "" && r.Home == nil && r.Heuristic == 0 }

func (r *record) note() []byte {
	if r.isFinished() {
		return nil
	}
	note, _ := json.Marshal(r) // plain data
	return note
}

// Waiting is a prepared unit as the operator sees it.
type Waiting struct {
	ID, XID, User, State, Problem string
	Since                         time.Time
	Messages                      int
	Intake                        string // whose batch it is, or ""

	listed bool // by xa_recover
}

func (r *record) shown(messages int, problem error) *Waiting {
	w := &Waiting{ID: r.ID, User: r.User, Since: r.Since, Messages: messages, State: "prepared"}
	switch {
	case r.Heuristic != 0:
		w.State = map[mq.XACode]string{mq.XAHeuristicCommit: "heuristic commit", mq.XAHeuristicRollback: "heuristic rollback"}[r.Heuristic]
		w.State = cmp.Or(w.State, "heuristic damage")
	case r.Decision == committed:
		w.State = "committing at home"
	case r.Decision == rolledBack:
		w.State = "rolling back at home"
	case r.Follows != "":
		w.State = "behind " + r.Follows
	case r.isOfIntake():
		w.State, w.Intake = "in doubt at the source of "+r.Span.Intake, r.Span.Intake
	case r.Span != nil:
		w.State = "in doubt at home"
	}
	if r.XID != nil {
		w.listed = r.Decision == "" || r.Heuristic != 0
		text, _ := r.XID.MarshalText() // it cannot fail
		w.XID = string(text)
	}
	if problem != nil {
		w.Problem = problem.Error()
	}
	return w
}
