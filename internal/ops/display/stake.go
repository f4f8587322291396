package display

import (
	"fmt"
	"time"

	"github.com/zmqdr/zmqdr/gateway"

	"github.com/zmqdr/zmqdr/xmitq"
)

// Stake is what resolve would decide: a branch, a batch in doubt, or else a marker that is missing.
type Stake struct {
	Xmitq          string          `json:"xmitq"`
	Problem        string          `json:"problem"`
	MissingMarker  string          `json:"missing_marker,omitempty"` // its queue manager and sync queue
	Restored       int             `json:"restored,omitempty"`       // with that, how many messages --commit deletes
	Since          time.Time       `json:"since,omitzero"`
	Address        string          `json:"address,omitempty"`
	QMgrID         string          `json:"qmgr_id,omitempty"`
	SyncQueue      string          `json:"sync_queue,omitempty"`
	PreviousMarker string          `json:"previous_marker,omitempty"`
	NewMarker      string          `json:"new_marker,omitempty"`
	Messages       []Message       `json:"messages"`
	Branch         *gateway.Branch `json:"branch,omitempty"`
}

// Stake returns what resolve would decide on a transmission queue, or of the branch with that id.
func (v *View) Stake(name string) (*Stake, error) {
	if b := v.Branch(name); b != nil {
		return &Stake{Branch: b, Since: b.Since, Problem: b.Problem, Messages: []Message{}}, nil
	}
	c, err := v.Channel(name)
	if err != nil {
		return nil, err
	}
	s := &Stake{Xmitq: name, Problem: textOf(c.Status().Problem), Messages: []Message{}}
	stored := c.Queue.Doubt()
	doubt, err := c.Doubt()
	switch {
	case err != nil:
		return nil, err
	case stored == nil || doubt == nil || c.InDoubt() != stored.Len():
		if s.MissingMarker = c.MissingMarker(); s.MissingMarker == "" {
			return nil, fmt.Errorf("%s has no batch in doubt and misses no marker, so there is nothing to resolve", name)
		}
		if end, known := c.Restored(); known {
			s.Restored = c.Queue.CountBefore(end)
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

// Branch returns the one with an id, or the oldest of an intake with that name, or nil.
func (v *View) Branch(id string) *gateway.Branch {
	for _, b := range v.Gateway.Branches() {
		if b.ID == id || b.Intake != "" && b.Intake == id {
			return &b
		}
	}
	return nil
}
