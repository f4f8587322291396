package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/zmqdr/zmqdr/internal/admin"
	"github.com/zmqdr/zmqdr/xmitq"
)

const (
	lockPoll  = 50 * time.Millisecond
	spacePoll = time.Second
)

func (o *Options) openStore(ctx context.Context, claims *claimer) (*xmitq.Store, error) {
	if o.Pool.URL != "" {
		return claims.claimOrCreate(ctx)
	}
	keys, err := xmitq.ReadKeys(o.KeyFile) // at each try, since a standby can wait through a rotation
	if err != nil {
		return nil, err
	}
	return xmitq.Open(o.DataDir, xmitq.Options{Keys: keys, Log: o.Log, MinFree: o.MinFree, SkipDamagedLog: o.SkipDamagedLog})
}

// awaitStore waits for room, for the database, and as a standby for a store. If ctx ends first,
// both results are nil.
func (o *Options) awaitStore(ctx context.Context, claims *claimer) (*xmitq.Store, error) {
	var waitingFor string
	for {
		store, err := o.openStore(ctx, claims)
		what, pause := "free space", spacePoll
		switch {
		case store == nil && ctx.Err() != nil:
			return nil, nil
		case errors.Is(err, xmitq.ErrAway):
			what = "the database"
		case errors.Is(err, xmitq.ErrLocked) && o.Pool.URL != "":
			what, pause = "a store of the pool to lose its owner", poolPoll
		case errors.Is(err, xmitq.ErrLocked) && o.Standby:
			what, pause = "the active gateway to end", lockPoll
		case errors.Is(err, xmitq.ErrLocked):
			return nil, fmt.Errorf("%w; give another --data-dir, or --standby to take over when that ends", err)
		case !errors.Is(err, xmitq.ErrNoSpace):
			return store, err
		}
		if what != waitingFor {
			waitingFor = what
			o.Log.Warn("waiting for "+what, "cause", err)
			notify(systemd.SdNotifyReady + "\nSTATUS=waiting for " + what) // or systemd would restart it over and over
		}
		select {
		case <-ctx.Done():
			return nil, nil
		case <-time.After(pause):
		}
	}
}

type listeners struct{ mq, http, control net.Listener }

// listen is called with the store's lock held, so a standby can have the active gateway's addresses.
func (o *Options) listen() (l listeners, err error) {
	if l.mq, err = net.Listen("tcp", o.Listen); err != nil {
		return l, fmt.Errorf("%w; give another --listen", err)
	}
	if o.HTTP != "" {
		if l.http, err = net.Listen("tcp", o.HTTP); err != nil {
			return l, fmt.Errorf("%w; give another --http", err)
		}
	}
	control, err := admin.ListenControl(o.DataDir)
	if err == nil {
		l.control = control
	}
	return l, err
}

func (l listeners) addresses() Addresses {
	at := Addresses{MQ: l.mq.Addr().String()}
	if l.http != nil {
		at.HTTP = l.http.Addr().String()
	}
	return at
}

func (l listeners) close() {
	for _, listener := range []net.Listener{l.mq, l.http, l.control} {
		if listener != nil {
			_ = listener.Close()
		}
	}
}
