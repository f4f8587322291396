package channel

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

// markerNote is followed by xmitq, queue manager id and sync queue, with a space between each.
// It holds the id of the marker last known to be there.
const markerNote = "marker/"

// errHeldUp means that the target answered but it is not safe to send.
var errHeldUp = errors.New("held up")

// Doubt is what is stored with a batch before its commit leaves. Its JSON is part of the store's format.
type Doubt struct {
	Since      time.Time  `json:"since"`
	Target     identity   `json:"target"`
	SyncQueue  string     `json:"sync_queue,omitempty"` // empty without markers
	Previous   mq.ID      `json:"previous_marker,omitzero"`
	New        mq.ID      `json:"new_marker,omitzero"`
	Connection connection `json:"connection"`
}

// connection is enough of a channel's definition to ask for markers after a reload. It holds no secret.
type connection struct {
	Svrconn      string         `json:"svrconn"`
	Conname      []conf.Address `json:"conname"`
	QMgr         string         `json:"qmgr,omitempty"`
	Timeout      time.Duration  `json:"timeout"`
	User         string         `json:"user,omitempty"`
	PasswordFile string         `json:"password_file,omitempty"`
	PasswordEnv  string         `json:"password_env,omitempty"`
	TLS          *[5]string     `json:"tls,omitempty"` // CA, certificate and key files, server name, SNI
	TLSPeer      string         `json:"tls_peer,omitempty"`
	CipherSpec   string         `json:"cipher_spec,omitempty"`
}

func connectionOf(c *conf.Channel) connection {
	stored := connection{
		Svrconn: c.Svrconn, Conname: c.Conname, QMgr: c.QMgr, Timeout: c.Timeout,
		User: c.User, PasswordFile: c.PasswordFile, PasswordEnv: c.PasswordEnv,
	}
	if t := c.TLS; t != nil {
		stored.TLS = &[5]string{t.CAFile, t.CertFile, t.KeyFile, t.ServerName, t.SNI}
		stored.TLSPeer, stored.CipherSpec = t.Peer, t.CipherSpec
	}
	return stored
}

func (c connection) channel() *conf.Channel {
	config := &conf.Channel{Connection: conf.Connection{
		Svrconn: c.Svrconn, Conname: c.Conname, QMgr: c.QMgr, Timeout: c.Timeout, User: c.User,
		PasswordFile: c.PasswordFile, PasswordEnv: c.PasswordEnv,
		PasswordWithoutTLS: c.TLS == nil, // it was allowed when the batch was sent
	}}
	if t := c.TLS; t != nil {
		config.TLS = &conf.ClientTLS{CAFile: t[0], CertFile: t[1], KeyFile: t[2], ServerName: t[3], SNI: t[4], Peer: c.TLSPeer, CipherSpec: c.CipherSpec}
	}
	return config
}

// Doubt describes the batch in doubt, or is nil.
func (c *Channel) Doubt() (*Doubt, error) {
	stored := c.Queue.Doubt()
	if stored == nil {
		return nil, nil
	}
	var d Doubt
	if err := json.Unmarshal(stored.Note(), &d); err != nil {
		return nil, fmt.Errorf("read the batch in doubt on %s: %w", c.Name(), err)
	}
	return &d, nil
}

func (c *Channel) markerKey(qmgrID, syncQueue string) string {
	return markerNote + c.Name() + " " + qmgrID + " " + syncQueue
}

func (c *Channel) keyOf(d *Doubt) string { return c.markerKey(d.Target.QMgrID, d.SyncQueue) }

// MarkerNotes returns a store's markers for one transmission queue, keyed for the queue that adopts it.
func MarkerNotes(from *xmitq.Store, name, adopted string) map[string][]byte {
	notes := map[string][]byte{}
	for _, rest := range from.NoteKeys(markerNote + name + " ") {
		notes[markerNote+adopted+" "+rest] = from.Note(markerNote + name + " " + rest)
	}
	if from.Note(maybeCopyNote+name) != nil || hasMoved(from) {
		notes[maybeCopyNote+adopted] = []byte(strings.Join(slices.Sorted(maps.Keys(notes)), "\n"))
	}
	return notes
}

// MissingMarker names the sync queue and queue manager on which a recorded marker was last sought in vain.
func (c *Channel) MissingMarker() string {
	if key := c.missing.Load(); key != nil {
		_, place, _ := strings.Cut(*key, " ")
		return place
	}
	return ""
}

// Resolve carries out an operator's verdict on the batch in doubt, if there is one, and
// forgets the marker concerned so that the channel starts afresh. The channel must be paused.
func (c *Channel) Resolve(delivered bool) error {
	doubt, err := c.Doubt()
	err = errors.Join(err, c.setUnproven(nil)) // the operator's word stands for every marker
	switch key := c.missing.Swap(nil); {
	case err != nil:
		return err
	case doubt != nil:
		err = c.Queue.Doubt().Settle(delivered, map[string][]byte{c.keyOf(doubt): nil})
		return errors.Join(err, c.store.Sync())
	case key != nil:
		return c.store.SetNote(*key, nil)
	}
	return nil
}
