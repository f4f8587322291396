package channel

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/zmqdr/zmqdr/internal/protocol/wire"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/capture"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
)

// pingSize spans several segments.
const pingSize = 100 << 10

// Ping tries a transmission queue's channel against its real target. It leaves nothing there.
type Ping struct {
	File  *conf.File
	Xmitq string // or "" for the home queue manager
	// Report is told of each step. Its error may be [ErrSkipped], or a [Caution].
	Report func(step string, err error)
	// Seed decides the ids of the trial messages, so that a recording can be replayed. It must be fresh for a real target.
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
	if p.Xmitq == "" {
		return &conf.Channel{Connection: p.File.Home.Channel, SyncQueue: p.File.Home.SyncQueue}
	}
	return &p.File.Xmitqs[p.Xmitq].Channel
}

func (p *Ping) newID() mq.ID {
	p.ids++
	sum := sha256.Sum256(fmt.Append(nil, p.Seed, p.ids))
	return mq.ID(sum[:len(mq.ID{})])
}

func (p *Ping) dialer() dialer { return dialer{network: p.Network, meter: &link.Meter{Tap: p.Tap}} }

// connect tries each address, but a refused password only once.
func (p *Ping) connect(ctx context.Context) (target driver, err error) {
	for _, address := range p.config().Conname {
		if target, err = p.dialer().dial(ctx, p.config(), address); err == nil {
			p.Report(strings.TrimSpace(fmt.Sprintf("connect to %s %s", address, target.Identity().QMgr)), nil)
			break
		}
		if p.Report("connect to "+string(address), err); mq.ReasonOf(err) == mq.NotAuthorized {
			break
		}
	}
	return target, err
}

// Routes opens and tries each remote queue, and the sync queue. It returns the first failure.
func (p *Ping) Routes(ctx context.Context) error {
	target, err := p.connect(ctx)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, target.Cut)()
	defer target.Close()
	do := func(step string, action func() error) {
		if err == nil {
			err = action()
			p.Report(step, err)
		}
	}
	d, isMQ := target.(*mqDriver)
	for _, address := range cmp.Or(definitionsIn(p.File)[p.Xmitq], &definition{}).addresses {
		do("open "+address.Queue, func() error { return target.Open(address) })
		if isMQ {
			do("put to "+address.Queue+" and back out", func() error { return d.Try(address, mq.PersistenceAsQDef) })
		}
		if isMQ && d.IsProtected(address) {
			p.Report("look for a policy on "+address.Queue, Caution{errors.New(protectedWarning)})
		}
		if p.config().WatchRemote {
			do("inquire on "+address.Queue, func() error { _, err := d.Inquire(address); return err })
		}
	}
	if queue := p.config().SyncQueue; queue != "" {
		id := p.newID()
		do("open "+queue, func() error { _, err := d.handle(syncHandle(queue)); return err })
		do("get from "+queue, func() error { return expectNone(d.GetMarker(queue, id)) })
		do(fmt.Sprintf("commit %d KiB to %s", pingSize>>10, queue), func() error {
			return inOrder(func() error { return d.putTrial(queue, id, pingSize, true) }, d.Commit)
		})
		do("get that back", func() error { return inOrder(func() error { return d.getTrial(queue, id, pingSize) }, d.Commit) })
	}
	if p.Xmitq == "" && err == nil {
		var finding error
		if failure := p.tryBranch(d); failure != nil {
			finding = Caution{failure} // only applications that use XA need it
		}
		p.Report("prepare an XA branch and roll it back", finding)
	}
	return err
}

// tryBranch puts to the sync queue if there is one. Otherwise the branch is empty, and the vote is that it only read.
func (p *Ping) tryBranch(d *mqDriver) error {
	id := p.newID()
	xid, vote := wire.XID{Format: 0x7A6D7170, Global: string(id[:]), Branch: "ping"}, mq.XAReadOnly // "zmqp"
	call := func(t wire.Type, flags int32, wanted ...mq.XACode) func() error {
		return func() error {
			code, err := d.XA(t, flags, xid)
			if vote = code; err == nil && !slices.Contains(wanted, code) {
				return fmt.Errorf("%s gave %d", t, code)
			}
			return err
		}
	}
	err := call(wire.TypeXAStart, 0, mq.XAOK)()
	if queue := p.config().SyncQueue; queue != "" && err == nil {
		err = d.putTrial(queue, id, 1, true)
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

func (d *mqDriver) putTrial(queue string, id mq.ID, size int, wait bool) error {
	return d.put(syncHandle(queue), trialDescriptor(id), bytes.NewReader(trialBody(id, size)), size, wait)
}

func (d *mqDriver) getTrial(queue string, id mq.ID, size int) error {
	m, err := d.getMarker(queue, id, size)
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

// Record runs [Ping.Full], and returns its segments too. The comments hold the seed and the verdicts, for a replay.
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
