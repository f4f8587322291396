package channel

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// pingSize spans several segments.
const pingSize = 100 << 10

// Ping walks through all that a transmission queue's channel does, against its real target,
// and tells report of each step. It leaves nothing there, and returns the first failure.
func Ping(ctx context.Context, file *conf.File, name string, report func(step string, err error)) error {
	config := &file.Xmitqs[name].Channel
	var target driver
	var err error
	do := func(step string, action func() error) {
		if err == nil {
			err = action()
			report(step, err)
		}
	}
	for _, address := range config.Conname {
		if target, err = dial(ctx, config, address, nil); err == nil {
			break
		}
		report("connect to "+string(address), err)
	}
	if err != nil {
		return err
	}
	defer target.Close()
	defer context.AfterFunc(ctx, target.Cut)()
	report(strings.TrimSpace(fmt.Sprintf("connect to %s %s", target.Identity().Address, target.Identity().QMgr)), nil)
	d, isMQ := target.(*mqDriver)
	for _, address := range addressesVia(file, name) {
		do("open "+address.Queue, func() error { return target.Open(address) })
		if isMQ {
			do("put to "+address.Queue+" and back out", func() error { return d.Try(address) })
		}
		if config.WatchRemote {
			do("inquire on "+address.Queue, func() error { _, _, err := d.Inquire(address); return err })
		}
	}
	if queue := config.SyncQueue; queue != "" {
		id := mq.RandomID()
		do("open "+queue, func() error { _, err := d.handle(syncHandle(queue)); return err })
		do("get from "+queue, func() error { return expectNone(d.GetMarker(queue, id)) })
		do(fmt.Sprintf("commit %d KiB to %s", pingSize>>10, queue), func() error { return d.commitTrial(queue, id) })
		do("get that back", func() error { return d.removeTrial(queue, id) })
	}
	return err
}

func trialBody(id mq.ID) []byte { return bytes.Repeat(id[:], pingSize/len(id)) }

// commitTrial puts as a batch does. The message expires, in case the get never comes.
func (d *mqDriver) commitTrial(queue string, id mq.ID) error {
	const fiveMinutes = 3000
	descriptor, body := mq.NewDescriptor(), trialBody(id)
	descriptor.MsgID, descriptor.Persistence, descriptor.Expiry = id, mq.Persistent, fiveMinutes
	if err := d.put(syncHandle(queue), descriptor, bytes.NewReader(body), len(body), false); err != nil {
		return err
	}
	if _, err := d.Check(); err != nil {
		return err
	}
	return d.Commit()
}

func (d *mqDriver) removeTrial(queue string, id mq.ID) error {
	m, err := d.getMarker(queue, id, pingSize)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(m.Body)
	if err := errors.Join(err, d.Commit()); err != nil {
		return err
	}
	if !bytes.Equal(body, trialBody(id)) {
		return errors.New("the body came back changed")
	}
	return nil
}
