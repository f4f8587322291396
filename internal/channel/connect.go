package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
)

const (
	firstRetry       = 50 * time.Millisecond
	longestRetry     = time.Second
	repeatLogAfter   = 5 * time.Minute
	newCauseLogAfter = 10 * time.Second
)

// backoff doubles a wait up to longestRetry.
type backoff struct{ last time.Duration }

// Channels that stay down retry on a beat, since waking the process costs more than a refused connection.
// Each process has its own phase, so that a fleet does not retry in step.
const retryBeat = longestRetry / 4

var retryPhase = rand.N(retryBeat)

func (b *backoff) next(now time.Time) time.Duration {
	if b.last = min(max(2*b.last, firstRetry), longestRetry); b.last < longestRetry {
		return b.last - rand.N(b.last/4)
	}
	return b.last - (time.Duration(now.UnixNano())+retryPhase)%retryBeat
}

// keepConnected delivers until wanted ends. The end of alive cuts a batch short.
func (c *Channel) keepConnected(wanted, alive context.Context, config *conf.Channel) {
	var retry backoff
	var logged struct {
		at      time.Time
		problem string
	}
	for {
		began := time.Now()
		err := c.connectOnce(wanted, alive, config)
		if wanted.Err() != nil {
			return
		}
		if errors.Is(err, errSettled) {
			continue
		}
		wasRunning := c.Status().State == Running
		if wasRunning && time.Since(began) > longestRetry {
			retry = backoff{}
		}
		state, wait := Retrying, retry.next(time.Now())
		if errors.Is(err, errHeldUp) {
			state = Resolving
		}
		c.attempted.Store(true)
		c.setState(state, err.Error())
		if since := time.Since(logged.at); since > repeatLogAfter || since > newCauseLogAfter && (wasRunning || err.Error() != logged.problem) {
			c.log.Warn("channel is down and will keep trying", "state", state, "error", err)
			logged.at, logged.problem = time.Now(), err.Error()
		}
		select {
		case <-wanted.Done():
			return
		case <-time.After(wait):
		}
	}
}

// errSettled ends a connection that was made only to settle a doubt.
var errSettled = errors.New("the doubt is settled")

func (c *Channel) connectOnce(wanted, alive context.Context, config *conf.Channel) error {
	doubt, err := c.Doubt()
	if err != nil {
		return err
	}
	target, used, err := c.connect(wanted, config, doubt)
	if err != nil {
		return err
	}
	defer context.AfterFunc(alive, target.Cut)()
	defer target.Close()
	c.publish(func(s *Status) { s.Address, s.QMgr = string(target.Identity().Address), target.Identity().QMgr })
	s := newSession(c, target, used)
	if doubt != nil {
		if _, err := s.settle(doubt); err != nil {
			return err
		}
		if used != config {
			return errSettled
		}
	}
	return s.drain(wanted)
}

// connect tries each address in order. A doubt must reach the queue manager
// at which it arose, so the addresses of its own day are tried as well.
func (c *Channel) connect(ctx context.Context, config *conf.Channel, doubt *Doubt) (driver, *conf.Channel, error) {
	configs, wantID := []*conf.Channel{config}, ""
	if doubt != nil && doubt.Target.QMgrID != "" {
		wantID = doubt.Target.QMgrID
		if then := doubt.Connection.channel(); config.IsAMQP() {
			configs = []*conf.Channel{then}
		} else if !reflect.DeepEqual(connectionOf(config), doubt.Connection) {
			configs = append(configs, then)
		}
	}
	var failure error
	for _, config := range configs {
		account := c.accounts.For(&config.Connection)
		for _, address := range account.Order(config.Conname) {
			if err := account.Barred(address); err != nil {
				failure = err
				continue
			}
			target, err := dialer{c.network, account, c.Meter}.dial(ctx, config, address)
			if mq.ReasonOf(err) == mq.NotAuthorized {
				return nil, nil, cmp.Or(account.Barred(address), fmt.Errorf("%s: %w", address, err))
			}
			if err == nil {
				found := target.Identity().QMgrID
				if wantID == "" || found == wantID {
					return target, config, nil
				}
				target.Close()
				err = fmt.Errorf("%w: the batch in doubt went to queue manager %s, and this is %s; if that one is gone for good, use zmqdr resolve", errHeldUp, wantID, found)
			}
			if err = fmt.Errorf("%s: %w", address, err); failure != nil {
				err = fmt.Errorf("%w; %w", failure, err)
			}
			failure = err
		}
	}
	return nil, nil, failure
}
