package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
	"github.com/zmqdr/zmqdr/xmitq/note"
)

// Another member's routing file may send a transmission queue to another target of the same name.
// So a store of a pool records which target each is meant for, and an adopter is held to that.

// meantNote holds [targetOf] a transmission queue, as the store's own gateway last defined it.
var meantNote = note.Text[string]("meant/")

// targetOf is the part of a definition that says where messages go.
func targetOf(c *conf.Channel) string {
	addresses := slices.Sorted(slices.Values(c.Conname))
	return strings.Join(strings.Fields(fmt.Sprintf("%s %s %s %s", c.Driver, addresses, c.QMgr, c.AMQPVHost)), " ")
}

// NoteTargets records the targets of a file that a store's own gateway is about to use.
func NoteTargets(store *xmitq.Store, file *conf.File) error {
	unit := store.Begin()
	for name, def := range definitionsIn(file) {
		if target := targetOf(&def.xmitq.Channel); !meantNote.Holds(store, name, target) {
			unit.SetNotes(meantNote.Is(name, target))
		}
	}
	return unit.Commit() // which writes nothing if nothing has changed
}

// CheckTarget says why a file may not be meant for a stored queue's messages, or is nil.
func CheckTarget(store *xmitq.Store, name string, file *conf.File) error {
	x := file.Xmitqs[Namesake(name)]
	if Namesake(name) == mq.HomeReportsQueue && file.Home != nil {
		x = file.Home.Reports()
	}
	if x == nil {
		return errors.New("which the routing file does not define")
	}
	return checkTarget(store, name, &x.Channel)
}

func meantFor(store *xmitq.Store, name string) string {
	return cmp.Or(meantNote.Get(store, name), meantNote.Get(store, Namesake(name)))
}

func checkTarget(store *xmitq.Store, name string, config *conf.Channel) error {
	meant := meantFor(store, name)
	if meant == "" && latestNote.Has(store, name) { // as in a store that 0.2.0 served last
		meant = targetOf(latestNote.Get(store, name).Connection.channel())
	}
	if meant == "" || meant == targetOf(config) {
		return nil
	}
	return fmt.Errorf("stored for %s, which the routing file sends to %s", meant, targetOf(config))
}

// confirmTarget finds the channel's marker, if it keeps one. It holds up an adopted store's channel
// that is defined otherwise than it was, unless that marker shows this to be the same target.
func (s *session) confirmTarget(ctx context.Context) error {
	c := s.channel
	var differs error
	if c.adopted {
		differs = checkTarget(c.store, c.Name(), s.config)
	}
	if differs != nil && !s.isWhereMeantOneLed() {
		return fmt.Errorf("%w: its messages were %w", errHeldUp, differs)
	}
	if s.config.SyncQueue == "" {
		return nil
	}
	if err := s.findMarker(ctx); err != nil || differs == nil {
		return err
	}
	return meantNote.Set(c.store, c.Name(), targetOf(s.config))
}

// isWhereMeantOneLed reports whether the store's own definition last left a marker at this place.
// A marker from an earlier definition proves nothing.
func (s *session) isWhereMeantOneLed() bool {
	c := s.channel
	latest, meant := latestNote.Get(c.store, c.Name()), meantFor(c.store, c.Name())
	return latest.is(s.place()) && c.markers.at(latest) != (mq.ID{}) && (meant == "" || meant == targetOf(latest.Connection.channel()))
}
