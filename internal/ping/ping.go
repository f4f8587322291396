// Package ping tries a channel, an intake or home against the real thing before any message depends on it.
package ping

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/marker"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/internal/remote"
	"github.com/zmqdr/zmqdr/xmitq"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/channel/driver"
	mqdriver "github.com/zmqdr/zmqdr/internal/channel/driver/mq"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/capture"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
)

// pingSize spans several segments.
const pingSize = 100 << 10

// Ping tries a transmission queue's channel against its real target. It leaves nothing there.
type Ping struct {
	File *conf.File
	Name string // of a transmission queue or an intake, or "" for the home queue manager
	// Report is told of each step. Its error may be [ErrSkipped], or a [Caution].
	Report func(step string, err error)
	// Seed decides the ids of the trial messages, so that a recording can be replayed. It must be
	// fresh for a real target.
	Seed    mq.ID
	Tap     link.Tap       // may be nil
	Network client.Network // may be nil

	ids int // given out so far
}

// ErrSkipped stands for a step that depends on one that failed.
var ErrSkipped = errors.New("an earlier step failed")

// Caution is a finding that does not stop the channel from delivering exactly once.
type Caution struct{ error }

func (p *Ping) config() *conf.Channel {
	if p.Name == "" {
		return &conf.Channel{Driver: "mq", Connection: p.File.Home.Channel, SyncQueue: p.File.Home.SyncQueue}
	}
	if in := p.File.Intakes[p.Name]; in != nil {
		return &conf.Channel{Driver: "mq", Connection: in.Channel.Connection, SyncQueue: in.Channel.SyncQueue}
	}
	return &p.File.Xmitqs[p.Name].Channel
}

func (p *Ping) newID() mq.ID {
	p.ids++
	sum := sha256.Sum256(fmt.Append(nil, p.Seed, p.ids))
	return mq.ID(sum[:len(mq.ID{})])
}

// dial connects by a definition. tried, if not nil, hears of each address.
func (p *Ping) dial(ctx context.Context, config *conf.Channel, network client.Network, tried func(address string, c driver.Conn, err error)) (target driver.Conn, err error) {
	dialer := &remote.Dialer{Network: network}
	server := remote.Server{Connection: &config.Connection, Meter: &link.Meter{Tap: p.Tap}}
	err = dialer.Reach(server, func(to client.Options) error {
		to.Guard = nil // nothing tries again, so there is no pause to tell of
		target, err = channel.Drivers[config.Driver](ctx, config, to, driver.Sender{Name: "ping." + p.Seed.String()})
		if tried != nil {
			tried(to.Address, target, err)
		}
		return err
	})
	return target, err
}

func (p *Ping) connect(ctx context.Context) (driver.Conn, error) {
	return p.dial(ctx, p.config(), p.Network, func(address string, c driver.Conn, err error) {
		step := "connect to " + address
		if err == nil {
			step = strings.TrimSpace(step + " " + c.Identity().QMgr)
		}
		p.Report(step, err)
	})
}

// only returns the definition with the one address at which a connection was made.
func (p *Ping) only(reached driver.Conn) *conf.Channel {
	config := *p.config()
	config.Conname = []conf.Address{reached.Identity().Address}
	return &config
}

// Routes opens and tries each remote queue or an intake's source, and the sync queue. It returns
// the first failure.
func (p *Ping) Routes(ctx context.Context) error {
	if p.File.Intakes[p.Name] != nil {
		return p.source(ctx)
	}
	target, err := p.connect(ctx)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, target.Cut)()
	defer target.Close()
	do := func(step string, actions ...func() error) {
		if err == nil {
			err = inOrder(actions...)
			p.Report(step, err)
		}
	}
	for _, address := range channel.Destinations(p.File, p.Name) {
		do("open "+address.Queue, func() error { return target.Open(address) })
		if trier, is := target.(driver.Trier); is {
			do("put to "+address.Queue+" and back out", func() error { return trier.Try(address, mq.PersistenceAsQDef) })
		}
		inquirer, hasDepth := target.(driver.Inquirer)
		if p.config().WatchRemote {
			do("inquire on "+address.Queue, func() error {
				_, err := inquirer.Inquire(address)
				return err
			})
		} else if p.config().BatchesGrow() && hasDepth && err == nil {
			p.Report("inquire on "+address.Queue, tryRoom(inquirer, address))
		}
	}
	if name := p.config().SyncQueue; name != "" && p.config().IsKafka() {
		chain := &chain{Ping: p, ctx: ctx}
		do("commit a marker to "+name, chain.commitFirst)
		do("read that back and remove it", chain.remove)
	} else if name != "" {
		id, queue := p.newID(), p.syncQueue(target, true)
		do("open "+name, func() error { return p.open(queue) })
		do("get from "+name, func() error { return marker.ExpectAbsent(queue, id) })
		do(fmt.Sprintf("commit %d KiB to %s", pingSize>>10, name), func() error { return putTrial(queue, id, pingSize) }, queue.Commit)
		do("get that back", func() error { return getTrial(queue, id, pingSize) }, queue.Commit)
	}
	if p.Name == "" && err == nil {
		p.tryHome(ctx, target.(*mqdriver.Conn))
	}
	return err
}

func (p *Ping) tryHome(ctx context.Context, d *mqdriver.Conn) {
	var finding error
	if failure := p.tryBranch(d); failure != nil {
		finding = Caution{failure} // only applications that use XA need it
	}
	p.Report("prepare an XA branch and roll it back", finding)
	home := p.File.Home
	if home.Channel.HasLogin() && !home.LendLogin && !home.VerifiesLogins() {
		p.Report("connect as an application that gives no password", p.tryWithoutLogin(ctx, p.only(d)))
	}
	if reports := home.Reports().Channel.SyncQueue; reports != home.SyncQueue {
		if err := d.SyncQueue(reports, true).(mqdriver.SyncQueue).Open(); err != nil {
			p.Report("open "+reports+", for reports", Caution{channel.SyncQueueError(reports, err)})
		}
	}
}

func (p *Ping) syncQueue(on driver.Conn, wait bool) mqdriver.SyncQueue {
	return on.(driver.Syncer).SyncQueue(p.config().SyncQueue, wait).(mqdriver.SyncQueue)
}

// open gives the advice that a channel would, which is not that for home.
func (p *Ping) open(queue mqdriver.SyncQueue) error {
	if p.Name == "" {
		return queue.Open()
	}
	return channel.SyncQueueError(p.config().SyncQueue, queue.Open())
}

func tryRoom(d driver.Inquirer, address xmitq.Address) error {
	_, err := d.Inquire(address)
	if err != nil {
		return Caution{fmt.Errorf("%w; with its room unknown, batches do not grow to fill a long link; run %s, or set batch_size", err, mq.Authorize(address.Queue, "INQ"))}
	}
	return nil
}

// tryWithoutLogin connects as an application that gives no password would.
func (p *Ping) tryWithoutLogin(ctx context.Context, config *conf.Channel) error {
	config.Connection = config.WithoutLogin()
	target, err := p.dial(ctx, config, p.Network, nil)
	if err != nil {
		return Caution{fmt.Errorf("%w; give each application a password, or write home.lend_login: true", err)}
	}
	target.Close()
	return nil
}

// tryBranch puts to the sync queue if there is one. Otherwise the branch is empty, and the vote is
// that it only read.
func (p *Ping) tryBranch(d *mqdriver.Conn) error {
	id := p.newID()
	xid, vote := wire.XID{Format: 0x7A6D7170, Global: string(id[:]), Branch: "ping"}, mq.XAReadOnly // "zmqp"
	call := func(t wire.Type, flags int32, wanted ...mq.XACode) func() error {
		return func() error {
			code, err := d.XA(t, flags, xid)
			vote = code
			if err == nil && !slices.Contains(wanted, code) {
				return fmt.Errorf("%s gave %d", t, code)
			}
			return err
		}
	}
	err := call(wire.TypeXAStart, 0, mq.XAOK)()
	if p.config().SyncQueue != "" && err == nil {
		err = putTrial(p.syncQueue(d, true), id, 1)
	}
	if err == nil {
		err = inOrder(call(wire.TypeXAEnd, mq.XASuccess, mq.XAOK), call(wire.TypeXAStart, mq.XAJoin, mq.XAOK), call(wire.TypeXAEnd, mq.XASuccess, mq.XAOK),
			call(wire.TypeXAPrepare, 0, mq.XAOK, mq.XAReadOnly))
	}
	if err == nil && vote == mq.XAOK {
		err = call(wire.TypeXARollback, 0, mq.XAOK)()
	}
	return err
}

// inOrder runs steps until one fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func trialBody(id mq.ID, size int) []byte { return bytes.Repeat(id[:], size/len(id)+1)[:size] }

// trialDescriptor makes the message expire, in case the get never comes.
func trialDescriptor(id mq.ID) mq.Descriptor {
	const fiveMinutes = 3000
	descriptor := mq.NewDescriptor()
	descriptor.MsgID, descriptor.Persistence, descriptor.Expiry = id, mq.Persistent, fiveMinutes
	return descriptor
}

func putTrial(queue mqdriver.SyncQueue, id mq.ID, size int) error {
	return queue.PutMessage(trialDescriptor(id), trialBody(id, size))
}

func getTrial(queue mqdriver.SyncQueue, id mq.ID, size int) error {
	m, err := queue.GetMessage(id, size)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(m.Body)
	if err == nil && !bytes.Equal(body, trialBody(id, size)) {
		return errors.New("the body came back changed")
	}
	return err
}

// Verdict is one word for a step's outcome.
func Verdict(err error) string {
	_, mild := errors.AsType[Caution](err)
	switch {
	case err == nil:
		return "ok"
	case mild:
		return "note"
	case errors.Is(err, ErrSkipped):
		return "skip"
	}
	return "FAILED"
}

// Record runs [Ping.Full], and returns its segments too. The comments hold the seed and the
// verdicts, for a replay.
func (p Ping) Record(ctx context.Context) (*capture.Capture, error) {
	var recorder capture.Recorder
	report, comments := p.Report, []string{"zmqdr ping --full. Users and passwords of logins are left out.", "seed " + p.Seed.String()}
	p.Tap, p.Report = recorder.Tap, func(step string, err error) {
		comments = append(comments, "verdict "+Verdict(err)+" "+step)
		report(step, err)
	}
	err := p.Full(ctx)
	return recorder.Capture(comments...), err
}
