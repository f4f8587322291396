package gateway

import "time"

// Branch is a unit of work that waits in the store: an XA branch that is prepared or was decided
// by hand, or a unit whose half at the home queue manager, or at an intake's source, is not finished.
type Branch struct {
	ID       string    `json:"id"`
	XID      string    `json:"xid,omitempty"` // its format in decimal, and its global id and branch qualifier in hexadecimal
	User     string    `json:"user,omitempty"`
	Intake   string    `json:"intake,omitempty"` // whose batch it is
	State    string    `json:"state"`
	Since    time.Time `json:"since"`
	Messages int       `json:"messages"` // put or got here, and still undecided
	Problem  string    `json:"problem"`
}

// Branches lists them, oldest first.
func (g *Gateway) Branches() []Branch {
	branches := []Branch{}
	for _, w := range g.work.Waiting() {
		branches = append(branches, Branch{ID: w.ID, XID: w.XID, User: w.User, Intake: w.Intake, State: w.State, Since: w.Since, Messages: w.Messages, Problem: w.Problem})
	}
	return branches
}

// ResolveBranch decides one by hand. Its transaction manager is told that as a heuristic outcome,
// until it forgets the branch.
func (g *Gateway) ResolveBranch(id string, commit bool) error { return g.work.Resolve(id, commit) }

// ForgetBranch drops one that is decided, without waiting for its transaction manager or for home.
func (g *Gateway) ForgetBranch(id string) error { return g.work.Forget(id) }

// ShareBranches makes those that the store has just taken over known to its pool, which otherwise
// happens within a second.
func (g *Gateway) ShareBranches() error { return g.work.Share() }
