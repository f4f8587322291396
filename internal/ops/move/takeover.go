package move

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/xmitq"
)

// A takeover copies the other store's messages and deletes none. These notes, by adopted queue, say how far it has come.
const (
	copiedNote   = "takeover/copied/"   // a cursor in the other store, saved with each unit of copies
	doubtfulNote = "takeover/doubt/"    // the queue holds just a batch that has yet to be put back in doubt
	preparedNote = "takeover/prepared/" // by the other store and a prepared unit's note: it has been adopted
)

// TakeOver copies another store's messages into this one.
func (o *Mover) TakeOver(ctx context.Context, r command.Request, progress command.Progress) (command.Outcome, error) {
	v := o.tallyFor(r, progress)
	err := o.move(ctx, func() (err error) {
		given, repeated := r.Name, o.store.IsTakingOver(r.Name)
		if err := o.store.SetTakingOver(given, true); err != nil {
			return err
		}
		from, release, err := o.openOther(ctx, r)
		if err != nil {
			return errors.Join(err, o.store.SetTakingOver(given, repeated))
		}
		defer release()
		defer func() { err = errors.Join(err, from.Close()) }()
		if r.Database != "" {
			r.Name = "store " + from.ID()
		}
		prepared := from.ClaimPrepared()
		if err := o.store.ExpectPrepared(from.ID(), len(prepared) > 0); err != nil {
			return err
		}
		if err := errors.Join(restoreAdoptedDoubts(from), restoreAdoptedDoubts(o.store), o.finishSwingsIn(from)); err != nil {
			return err
		}
		for _, q := range from.Queues() {
			if strings.HasPrefix(q.Name(), gateway.TemporaryPrefix) {
				continue
			}
			if err := o.adopt(v, from, q); err != nil {
				return fmt.Errorf("take over %s: %w; repeat the command to go on", q.Name(), err)
			}
		}
		if err := o.adoptPrepared(v, from, prepared); err != nil {
			return err
		}
		return errors.Join(from.MarkCopied(), o.store.SetTakingOver(given, false))
	})
	return v.outcome("taken over; " + r.Name + " is no longer needed"), err
}

// openOther opens a data directory, or a store in a database. release comes after the store's Close.
func (o *Mover) openOther(ctx context.Context, r command.Request) (from *xmitq.Store, release func(), err error) {
	options := xmitq.Options{Log: o.log, TakeOverFor: o.store.ID()}
	if options.Keys, err = xmitq.ReadKeys(r.KeyFile); err != nil {
		return nil, nil, err
	}
	options.Keys = cmp.Or(options.Keys, o.store.Keys())
	if r.Database == "" {
		from, err = xmitq.Open(r.Name, options)
		return from, func() {}, err
	}
	impatient, giveUp := context.WithCancel(ctx)
	giveUp() // the command can be repeated
	pool, err := xmitq.OpenPool(impatient, r.Database, xmitq.PoolOptions{Owner: "movemsgs on " + o.view.QMgr, Log: o.log, Keys: options.Keys})
	if err != nil {
		return nil, nil, err
	}
	listed, err := pool.Choose(ctx, r.Pool, r.Name)
	if err == nil {
		from, err = pool.Claim(ctx, listed, true, options)
	}
	if err != nil {
		pool.Close()
	}
	return from, pool.Close, err
}

// finishSwingsIn brings together again the messages of the handles that the other gateway was swinging.
func (o *Mover) finishSwingsIn(from *xmitq.Store) error {
	for _, name := range from.NoteKeys(swingNote) {
		var p plan
		if err := json.Unmarshal(from.Note(swingNote+name), &p); err != nil {
			return err
		}
		from.Queue(name).RecallKeySlots()
		v := o.newTally(func(string) {})
		v.unit = from.Begin()
		err := v.each(from.Queue(name), xmitq.Selector{After: &xmitq.Cursor{}}, func(m *xmitq.Message) error {
			if ways := p.Ways[m.Origin]; m.Binding != 0 && len(ways) > 0 && p.allows(m.Origin, m.Binding) && v.unit.Claim(m) {
				return v.unit.Copy(m, ways.pick(m.Binding).in(from))
			}
			return nil
		})
		if err != nil {
			return err
		}
		for id, b := range bindingsOn(from, from.Queue(name)) { // of its prepared units
			if ways := p.Ways[b.Origin()]; len(ways) > 0 && p.allows(b.Origin(), id) {
				b.Redirect(ways.pick(id).in(from))
			}
		}
		if err := from.SetNote(swingNote+name, nil); err != nil {
			return err
		}
	}
	return nil
}

// adopt copies one queue. A transmission queue's copy is a queue of its own, since it has its own markers.
func (o *Mover) adopt(v *tally, from *xmitq.Store, q *xmitq.Queue) error {
	name, cursor := channel.Adopted(q.Name(), from.ID()), &xmitq.Cursor{}
	v.beforeCommit = func() {
		saved, _ := json.Marshal(cursor) // plain data
		v.unit.SetNote(copiedNote+name, saved)
	}
	copyOne := func(m *xmitq.Message) error {
		to := o.placeFor(from, q, m.Address)
		switch err := cmp.Or(o.store.Writable(), v.unit.Copy(m, to)); {
		case errors.Is(err, xmitq.ErrDamaged):
			v.stays(m.Origin, "damaged, and set aside in the other store", 1)
		case err != nil:
			return err
		default:
			v.went(cmp.Or(m.Origin, q.Name()), to)
			v.handle(m, to.Queue.Name())
		}
		return nil
	}
	var err error
	if saved := o.store.Note(copiedNote + name); saved != nil {
		err = json.Unmarshal(saved, cursor)
	} else {
		err = o.adoptDoubt(v, from, q, copyOne)
	}
	if err != nil {
		return err
	}
	err = v.each(q, xmitq.Selector{After: cursor}, copyOne)
	o.startChannels(from, q)
	return err
}

// placeFor says where a message of the other store's queue belongs here.
func (o *Mover) placeFor(from *xmitq.Store, q *xmitq.Queue, address xmitq.Address) xmitq.Target {
	if address == (xmitq.Address{}) || q.Name() == mq.HomeReportsQueue {
		return xmitq.Target{Queue: o.store.Queue(q.Name()), Address: address}
	}
	return xmitq.Target{Queue: o.store.Queue(channel.Adopted(q.Name(), from.ID())), Address: address}
}

func (o *Mover) startChannels(from *xmitq.Store, q *xmitq.Queue) {
	for _, name := range []string{channel.Adopted(q.Name(), from.ID()), q.Name()} {
		if o.store.Queue(name).Depth() > 0 && !display.IsLocal(o.view.Gateway.Table().File, name) {
			o.channels.Add(name)
		}
	}
	o.channels.Reconcile()
}

// adoptPrepared comes last, so that a commit cannot overtake the older messages of its handle.
func (o *Mover) adoptPrepared(v *tally, from *xmitq.Store, prepared []*xmitq.Prepared) error {
	for _, p := range prepared {
		done := fmt.Sprintf("%s%s/%x", preparedNote, from.ID(), sha256.Sum256(p.Note()))
		if o.store.Note(done) != nil {
			continue
		}
		place := func(q *xmitq.Queue, address xmitq.Address) xmitq.Target { return o.placeFor(from, q, address) }
		if err := o.store.Adopt(p, place, map[string][]byte{done: {1}}); err != nil {
			return fmt.Errorf("take over a prepared unit of work: %w; repeat the command to go on", err)
		}
		v.count += p.Len()
	}
	for _, q := range from.Queues() {
		o.startChannels(from, q)
	}
	if err := o.view.Gateway.ShareBranches(); err != nil {
		return err
	}
	return o.store.ExpectPrepared(from.ID(), false)
}

// adoptDoubt copies a queue's markers and its batch in doubt, before any channel can read the copy.
func (o *Mover) adoptDoubt(v *tally, from *xmitq.Store, q *xmitq.Queue, copyOne func(*xmitq.Message) error) error {
	defer v.unit.Release()
	name := channel.Adopted(q.Name(), from.ID())
	if err := channel.CarryDistrust(from, o.store, q.Name(), name); err != nil {
		return err
	}
	for key, value := range channel.MarkerNotes(from, q.Name(), name) {
		v.unit.SetNote(key, value)
	}
	if doubt := q.Doubt(); doubt != nil {
		if err := doubt.Each(copyOne); err != nil {
			return err
		}
		v.unit.SetNote(doubtfulNote+name, doubt.Note())
	}
	v.beforeCommit()
	if err := v.unit.Commit(); err != nil {
		return err
	}
	return restoreAdoptedDoubts(o.store)
}

func restoreAdoptedDoubts(store *xmitq.Store) error {
	for _, name := range store.NoteKeys(doubtfulNote) {
		q, unit, sel := store.Queue(name), store.Begin(), xmitq.Selector{After: &xmitq.Cursor{}}
		for taken := -1; taken < unit.Len(); {
			taken = unit.Len()
			if _, err := unit.Take(q, sel); err != nil {
				unit.Release()
				return err
			}
		}
		unit.SetNote(doubtfulNote+name, nil)
		if _, err := unit.Prepare(q, store.Note(doubtfulNote+name)); err != nil {
			return err
		}
	}
	return nil
}
