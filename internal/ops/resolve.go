package ops

import (
	"context"
	"fmt"
	"time"

	"github.com/zmqdr/zmqdr/xmitq"
)

// Stake is what resolve would decide: a batch in doubt, or else a marker that is missing.
type Stake struct {
	Xmitq          string    `json:"xmitq"`
	Problem        string    `json:"problem"`
	MissingMarker  string    `json:"missing_marker,omitempty"` // its queue manager and sync queue
	Since          time.Time `json:"since,omitzero"`
	Address        string    `json:"address,omitempty"`
	QMgrID         string    `json:"qmgr_id,omitempty"`
	SyncQueue      string    `json:"sync_queue,omitempty"`
	PreviousMarker string    `json:"previous_marker,omitempty"`
	NewMarker      string    `json:"new_marker,omitempty"`
	Messages       []Message `json:"messages"`
}

func (o *Operator) stake(name string) (*Stake, error) {
	c, err := o.channel(name)
	if err != nil {
		return nil, err
	}
	s := &Stake{Xmitq: name, Problem: c.Status().Problem, Messages: []Message{}}
	stored := c.Queue.Doubt()
	doubt, err := c.Doubt()
	switch {
	case err != nil:
		return nil, err
	case stored == nil || doubt == nil || c.InDoubt() != stored.Len():
		if s.MissingMarker = c.MissingMarker(); s.MissingMarker == "" {
			return nil, fmt.Errorf("%s has no batch in doubt and misses no marker, so there is nothing to resolve", name)
		}
		return s, nil
	}
	s.Since, s.Address, s.QMgrID, s.SyncQueue = doubt.Since, string(doubt.Target.Address), doubt.Target.QMgrID, doubt.SyncQueue
	if doubt.SyncQueue != "" {
		s.PreviousMarker, s.NewMarker = doubt.Previous.String(), doubt.New.String()
	}
	return s, stored.Each(func(m *xmitq.Message) error {
		s.Messages = append(s.Messages, describeMessage(m))
		return nil
	})
}

// resolve acts only on the batch that the operator was shown.
func (o *Operator) resolve(ctx context.Context, r Request, _ Progress) (outcome Outcome, err error) {
	c, err := o.channel(r.Name)
	if err != nil {
		return outcome, err
	}
	err = o.move(ctx, func() error {
		defer c.Pause()()
		s, err := o.stake(r.Name)
		if err != nil {
			return err
		}
		switch n := len(s.Messages); {
		case !s.Since.Equal(r.Batch):
			return fmt.Errorf("what is in doubt on %s has changed since it was shown; run resolve again", r.Name)
		case s.MissingMarker != "":
			outcome = summary(0, "the missing marker is forgotten, and %s will be sent", counted(c.Queue.Depth(), "queued message"))
		case r.Commit:
			outcome = summary(n, "%s taken as delivered, and deleted", counted(n, "message"))
		default:
			outcome = summary(n, "%s taken as not delivered, and queued again", counted(n, "message"))
		}
		return c.Resolve(r.Commit)
	})
	return outcome, err
}
