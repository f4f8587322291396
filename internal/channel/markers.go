package channel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/channel/driver"
	"github.com/zmqdr/zmqdr/internal/marker"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
	"github.com/zmqdr/zmqdr/xmitq/note"
)

var (
	// markerNote is named by a transmission queue, a space and a place. It holds the marker last
	// known to be there.
	markerNote = note.New("marker/", func(id mq.ID) []byte { return id[:] }, func(stored []byte) (id mq.ID, _ error) {
		copy(id[:], stored)
		return id, nil
	})
	// latestNote holds the place where a transmission queue's channel last ran.
	latestNote = note.JSON[place]("latest/")
)

// markers is a store's record of one channel's markers.
type markers struct {
	store *xmitq.Store
	xmitq string
}

func (m markers) name(at place) string { return m.xmitq + " " + at.String() }

// at returns the zero id if the place has none.
func (m markers) at(p place) mq.ID { return markerNote.Get(m.store, m.name(p)) }

func (m markers) set(at place, id mq.ID) error { return markerNote.Set(m.store, m.name(at), id) }

func (m markers) change(at place, id mq.ID) note.Changes { return markerNote.Is(m.name(at), id) }

func (m markers) text() string {
	return fmt.Sprintf("zmqdr marker for %s of store %s. Do not remove it.", m.xmitq, m.store.ID())
}

// places lists where there are any. All but the latest are to be sought by the way that is given.
func (m markers) places(way connection) (all []place, latest place) {
	latest = latestNote.Get(m.store, m.xmitq)
	for _, name := range markerNote.Names(m.store) {
		rest, ours := strings.CutPrefix(name, m.xmitq+" ")
		if !ours {
			continue
		}
		last := strings.LastIndexByte(rest, ' ')
		at := place{Target: driver.Identity{QMgrID: rest[:last]}, SyncQueue: rest[last+1:], Connection: way}
		if at.is(latest) {
			at = latest
		}
		all = append(all, at)
	}
	return all, latest
}

// WithMarkers names a store's transmission queues that have any.
func WithMarkers(store *xmitq.Store) (names []string) {
	for _, name := range markerNote.Names(store) {
		xmitq, _, _ := strings.Cut(name, " ")
		names = append(names, xmitq)
	}
	return slices.Compact(names)
}

// places is [markers.places] by today's definition. Without a note of its own, a place is MQ's.
func (c *Channel) places(config *conf.Channel) (all []place, latest place) {
	way := connectionOf(config)
	if config.IsAMQP() {
		way.Driver = ""
	}
	return c.markers.places(way)
}

// findMarker makes sure of the marker that the next batch will get.
func (s *session) findMarker(ctx context.Context) error {
	c, here := s.channel, s.place()
	queue := syncQueue(s.target, here)
	isFirst := c.markers.at(here) == mq.ID{}
	if !isFirst {
		if err := c.seekMarker(queue, here); err != nil {
			return err
		}
	}
	if err := c.seekOtherMarkers(ctx, s.config, here, isFirst); err != nil {
		return err
	}
	if isFirst {
		first, err := marker.First(queue, c.markers.text())
		if err != nil {
			return SyncQueueError(here.SyncQueue, err)
		}
		if err := c.markers.set(here, first); err != nil {
			return err
		}
	}
	if !latestNote.Holds(c.store, c.Name(), here) {
		if err := latestNote.Set(c.store, c.Name(), here); err != nil {
			return err
		}
	}
	return c.trust()
}

// seekMarker holds the channel up if the marker that is recorded for a place is not there.
func (c *Channel) seekMarker(queue marker.Queue, at place) error {
	id := c.markers.at(at)
	err := marker.Ask(queue, id)
	if !marker.IsAbsent(err) {
		return SyncQueueError(at.SyncQueue, err)
	}
	c.missing.Store(&at)
	err = fmt.Errorf("%w: marker %s is not on %s: %w; the target may still hold an old connection, or this store is a copy; see zmqdr resolve",
		errHeldUp, id, at.SyncQueue, err)
	return errors.Join(err, c.suspectCopy())
}

// SyncQueueError adds the MQSC that mends a refusal, where there is some.
func SyncQueueError(queue string, err error) error {
	const orElse = "on the target, or write sync_queue: none to deliver at least once"
	switch reason := mq.ReasonOf(err); {
	case err == nil, errors.Is(err, driver.ErrSyncQueue):
		return err
	case reason == mq.UnknownObjectName || reason == mq.QDeleted:
		return fmt.Errorf("%w %s: %w; run %s %s", driver.ErrSyncQueue, queue, err, mq.DefineSyncQueue(queue), orElse)
	case reason == mq.NotAuthorized:
		return fmt.Errorf("%w %s: %w; run %s, with the gateway's group, %s", driver.ErrSyncQueue, queue, err, mq.Authorize(queue, "PUT,GET"), orElse)
	}
	return fmt.Errorf("sync queue %s: %w", queue, err)
}

// ClearMarkers removes the markers of a store that is retired from their targets. The set must be closed.
func (s *Set) ClearMarkers(ctx context.Context) (failure error) {
	for _, name := range WithMarkers(s.store) {
		failure = errors.Join(failure, s.Retire(ctx, name))
	}
	return failure
}

// Retire removes a channel's markers from their targets, and then its notes. It must never run again.
func (s *Set) Retire(ctx context.Context, name string) (failure error) {
	c := s.newChannel(name)
	s.mu.Lock()
	def := s.definitionOf(name).xmitq
	s.mu.Unlock()
	if def == nil {
		def = &conf.Xmitq{} // only the place where it last ran can be reached
	}
	places, latest := c.places(&def.Channel)
	for _, at := range places {
		var err error
		if len(def.Channel.Conname) > 0 || at.is(latest) {
			err = c.visit(ctx, &def.Channel, at, func(queue marker.Queue) error { return marker.Remove(queue, c.markers.at(at)) })
		}
		if err == nil {
			err = c.markers.set(at, mq.ID{})
		}
		failure = errors.Join(failure, err)
	}
	if failure != nil {
		return failure
	}
	return c.forget(latestNote.Gone(name))
}
