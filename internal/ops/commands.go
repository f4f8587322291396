package ops

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// Request is a command with its arguments. Each command reads only its own.
type Request struct {
	Command     string        `json:"command"`
	Name        string        `json:"name,omitempty"` // of a queue, or a directory for movemsgs
	All         bool          `json:"all,omitempty"`
	Wait        bool          `json:"wait,omitempty"`
	Timeout     time.Duration `json:"timeout,omitempty"`
	To          string        `json:"to,omitempty"`
	DryRun      bool          `json:"dry_run,omitempty"`
	Commit      bool          `json:"commit,omitempty"`
	Batch       time.Time     `json:"batch,omitzero"` // when the batch that was shown went into doubt
	Limit       int           `json:"limit,omitempty"`
	MsgID       string        `json:"msg_id,omitempty"`
	RemoteQueue string        `json:"remote_queue,omitempty"`
	OlderThan   time.Duration `json:"older_than,omitempty"`
	Bodies      bool          `json:"bodies,omitempty"`
	Cancel      bool          `json:"cancel,omitempty"`
	Exit        bool          `json:"exit,omitempty"`
	Peers       []string      `json:"peers,omitempty"`
}

// chosenSuffix marks a command that chooses messages in a way that older gateways do not know.
// They then refuse it, where they would otherwise ignore the choice and act on every message.
const chosenSuffix = " of chosen messages"

// ForGateway returns the request as it must be sent.
func (r Request) ForGateway() Request {
	if r.RemoteQueue != "" || r.OlderThan > 0 {
		r.Command += chosenSuffix
	}
	return r
}

func (r Request) choosesMessages() bool {
	return r.MsgID != "" || r.RemoteQueue != "" || r.OlderThan > 0
}

// Progress is told of a long command's course, a line at a time.
type Progress func(line string)

// Outcome is the result of a command that changes something.
type Outcome struct {
	Command string `json:"command"`
	Name    string `json:"name,omitempty"`
	Count   int    `json:"count"` // of the messages, handles, queues or applications concerned
	Summary string `json:"summary"`
	DryRun  bool   `json:"dry_run,omitempty"`
	Moved   []Flow `json:"moved,omitempty"`
	Stayed  []Flow `json:"stayed,omitempty"`
}

// Flow counts the messages of one logical queue that went one way, or that stayed for one reason.
type Flow struct {
	Queue       string `json:"queue,omitempty"`
	Xmitq       string `json:"xmitq,omitempty"`
	RemoteQueue string `json:"remote_queue,omitempty"`
	RemoteQMgr  string `json:"remote_qmgr,omitempty"`
	Reason      string `json:"reason,omitempty"`
	Messages    int    `json:"messages"`
}

var changes = map[string]func(*Operator, context.Context, Request, Progress) (Outcome, error){
	"reset":      (*Operator).reset,
	"stop":       (*Operator).stopOrStart,
	"start":      (*Operator).stopOrStart,
	"suspend":    (*Operator).suspendOrResume,
	"resume":     (*Operator).suspendOrResume,
	"rebind":     (*Operator).rebind,
	"swing":      (*Operator).swing,
	"resolve":    (*Operator).resolve,
	"retry":      (*Operator).retry,
	"purge":      (*Operator).purge,
	"deadletter": (*Operator).deadLetter,
	"movemsgs":   (*Operator).takeOver,
	"quiesce":    (*Operator).quiesce,
	"rebalance":  (*Operator).rebalance,
}

// Do carries out a command, and logs it if it changes anything.
func (o *Operator) Do(ctx context.Context, r Request, progress Progress) (any, error) {
	r.Command = strings.TrimSuffix(r.Command, chosenSuffix)
	switch r.Command {
	case "disp":
		return o.Display().only(r.Name)
	case "explain":
		return o.explain(r.Name)
	case "browse":
		return o.browse(ctx, r)
	case "stake":
		return o.stake(r.Name)
	case "trace":
		return nil, o.Trace.Follow(ctx, r.Name, r.Bodies, progress)
	}
	change := changes[r.Command]
	if change == nil {
		return nil, fmt.Errorf("the running gateway does not know %q; use its own version of zmqdr", r.Command)
	}
	log := o.Log.With("command", r.Command, "name", r.Name)
	log.Info("an operator's command began")
	outcome, err := change(o, ctx, r, progress)
	if err != nil {
		log.Warn("an operator's command failed", "error", err)
		return nil, err
	}
	outcome.Command, outcome.Name = r.Command, r.Name
	log.Info("an operator's command ended", "summary", outcome.Summary)
	return outcome, nil
}

func summary(count int, format string, args ...any) Outcome {
	return Outcome{Count: count, Summary: fmt.Sprintf(format, args...)}
}

// counted writes "1 message" or "2 messages".
func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
