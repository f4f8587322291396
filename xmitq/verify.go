package xmitq

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/xmitq/internal/local"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// Report says what a stopped store holds, and what is wrong with it.
type Report struct {
	// Findings are damage to files, the index or the log. With any, messages may be missing from
	// every count below, and some that are counted may have been delivered already.
	Findings []string      `json:"findings"`
	Queues   []QueueReport `json:"queues"`
	// Losses list the unreadable messages, up to 10,000 entries.
	Losses []Loss `json:"losses"`
}

// QueueReport counts one queue's messages.
type QueueReport struct {
	Name       string `json:"name"`
	Whole      int    `json:"whole"`
	Unreadable int    `json:"unreadable"`
	// Uncertain is true of a queue that a salvage makes for messages which were found outside the index.
	// They are whole, but may have been delivered, or never committed.
	Uncertain bool `json:"uncertain"`
}

// Loss is messages that arrived together and cannot be read.
type Loss struct {
	Queue    string    `json:"queue"`
	Messages int       `json:"messages"`
	Arrived  time.Time `json:"arrived"`          // this or soon after
	MsgID    string    `json:"msg_id,omitempty"` // if its descriptor can be read
	Cause    string    `json:"cause"`
}

const mostLosses = 10_000

// Whole reports whether nothing is wrong.
func (r *Report) Whole() bool { return len(r.Findings)+len(r.Losses) == 0 }

// Verify reads every message of the stopped store in dir, and changes nothing. keys and progress may be nil.
func Verify(ctx context.Context, dir string, keys *Keys, progress func(done, total int)) (Report, error) {
	v, err := verifierOfDirectory(dir, keys, progress)
	if err != nil {
		return Report{}, err
	}
	return v.verify(ctx)
}

func (v *verifier) verify(ctx context.Context) (Report, error) {
	err := v.walk(ctx)
	return v.finish(), errors.Join(err, v.from.release())
}

// verifier reads a store that has been examined and not claimed. It has the store to itself.
type verifier struct {
	from        *Store
	unindexed   []uint64 // blobs that only the vault's files know of
	report      Report
	queues      map[string]*QueueReport
	done, total int
	progress    func(done, total int)
	// seen tells the copies of a message among the unindexed blobs. It is nil when there are none.
	seen map[uint64]bool
	seed maphash.Seed

	// A salvage keeps what is whole. The lane of at is 0 for a page that the index has lost.
	keepBody func(r io.Reader, size int) (blob uint64, err error)
	keepPage func(at ref, label *pageIndex, slots []slot) error
}

func verifierOfDirectory(dir string, keys *Keys, progress func(done, total int)) (*verifier, error) {
	options := Options{}.forDirectory()
	options.Salvaging = true
	backend, err := local.Open(dir, options)
	if err != nil {
		return nil, err
	}
	return newVerifier(backend, dir, keys, backend.Unindexed(), progress)
}

func newVerifier(backend seam.Backend, name string, keys *Keys, unindexed []uint64, progress func(done, total int)) (*verifier, error) {
	from, err := newStore(backend, name, Options{Keys: keys})
	if err != nil {
		return nil, err
	}
	v := &verifier{
		from: from, unindexed: unindexed, progress: progress,
		report: Report{Findings: []string{}, Queues: []QueueReport{}, Losses: []Loss{}}, queues: map[string]*QueueReport{},
		keepBody: func(r io.Reader, _ int) (uint64, error) { _, err := io.Copy(io.Discard, r); return 0, err },
		keepPage: func(ref, *pageIndex, []slot) error { return nil },
	}
	e := v.from.examine()
	if len(e.skipped) > 0 {
		e.findings = append(e.findings, errDamagedLog)
	}
	for _, finding := range e.findings {
		v.report.Findings = append(v.report.Findings, finding.Error())
	}
	for _, q := range v.from.queues {
		v.total += q.stored
	}
	if len(v.unindexed) > 0 {
		v.seen, v.seed = map[uint64]bool{}, maphash.MakeSeed()
	}
	return v, nil
}

func (v *verifier) walk(ctx context.Context) error {
	for _, id := range slices.Sorted(maps.Keys(v.from.lanes)) {
		for _, p := range v.from.lanes[id].pages {
			if err := cmp.Or(ctx.Err(), v.checkPage(p)); err != nil {
				return err
			}
			if v.done += p.messages(); v.progress != nil {
				v.progress(v.done, v.total)
			}
		}
	}
	for _, p := range v.from.prepared {
		if err := cmp.Or(ctx.Err(), v.checkPrepared(p)); err != nil {
			return err
		}
	}
	for _, blob := range v.unindexed {
		if p := v.uncertainPage(blob); p != nil {
			if err := cmp.Or(ctx.Err(), v.checkPage(p)); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkPrepared turns each of p's puts into a link to what has been kept of it.
func (v *verifier) checkPrepared(p *Prepared) error {
	keep := v.keepPage
	defer func() { v.keepPage = keep }()
	for _, put := range p.puts() {
		page := put.asPage()
		put.link, put.slot, put.body = nil, slot{}, 0
		v.keepPage = func(at ref, label *pageIndex, slots []slot) error {
			put.link = &label.contents
			return keep(at, label, slots)
		}
		if err := v.checkPage(page); err != nil {
			return err
		}
	}
	for _, u := range []*Unit{p.commits, p.returns} {
		u.puts = slices.DeleteFunc(u.puts, func(put pendingPut) bool { return put.link == nil })
	}
	return nil
}

// uncertainPage returns the page that a blob's label describes, or nil if it has none, as a large body has not.
func (v *verifier) uncertainPage(blob uint64) *page {
	value, _ := v.from.readChunk(blob, 0) // what cannot be read has no label
	label, found := v.from.sealing.labelOf(value, blob)
	if !found {
		return nil
	}
	label.key.queue = strings.TrimSuffix(uncertainQueue+"."+label.key.queue, ".")
	return &page{contents: label.contents, lane: &lane{key: label.key, queue: v.from.queue(label.key.queue)}}
}

// checkPage fails only if what is whole cannot be kept.
func (v *verifier) checkPage(p *page) (err error) {
	slots, kept := p.slots, pageIndex{key: p.lane.key}
	if slots == nil {
		if slots, _, err = v.from.readPage(&p.contents); err != nil {
			v.lost(p, Loss{Messages: p.messages(), Cause: err.Error()})
			return nil
		}
	}
	for index := range eachBit(p.live) {
		m := p.message(index, slots[index])
		if !m.decode() {
			v.lost(p, Loss{Messages: 1, Cause: "it fails its checksum"})
			continue
		} else if v.isRepeat(m) && p.lane.id == 0 {
			continue
		}
		body, unreadable, err := v.checkBody(m)
		if unreadable {
			v.lost(p, Loss{Messages: 1, MsgID: m.Descriptor.MsgID.String(), Cause: err.Error()})
			continue
		} else if err != nil {
			return err
		}
		kept.include(index, &slots[index], body)
		v.countsOf(p).Whole++
	}
	if kept.flipped = p.flipped; kept.live == 0 {
		return nil
	}
	return v.keepPage(ref{p.lane.id, p.first}, &kept, slots)
}

func (v *verifier) checkBody(m *Message) (blob uint64, unreadable bool, err error) {
	if m.body == 0 {
		return 0, false, nil
	}
	r := &blobReader{message: m, left: m.Size, held: true, damaged: func() error { return nil }}
	blob, err = v.keepBody(r, m.Size)
	if errors.Is(err, ErrDamaged) {
		return 0, true, errors.New("its body fails its checksum")
	}
	return blob, errors.Is(err, seam.ErrUnreadable), err
}

// isRepeat knows a message by all its bytes and its millisecond of arrival.
func (v *verifier) isRepeat(m *Message) bool {
	if v.seen == nil {
		return false
	}
	sum := maphash.Bytes(v.seed, m.record) ^ m.tag.arrived ^ m.body<<8
	repeat := v.seen[sum]
	v.seen[sum] = true
	return repeat
}

func (v *verifier) countsOf(p *page) *QueueReport {
	name := p.lane.key.queue
	if v.queues[name] == nil {
		v.queues[name] = &QueueReport{Name: name, Uncertain: p.lane.id == 0}
	}
	return v.queues[name]
}

func (v *verifier) lost(p *page, loss Loss) {
	v.countsOf(p).Unreadable += loss.Messages
	if len(v.report.Losses) < mostLosses {
		loss.Queue, loss.Arrived = p.lane.key.queue, time.UnixMilli(int64(p.oldest)).UTC()
		v.report.Losses = append(v.report.Losses, loss)
	}
}

func (v *verifier) finish() Report {
	for _, name := range slices.Sorted(maps.Keys(v.queues)) {
		v.report.Queues = append(v.report.Queues, *v.queues[name])
	}
	return v.report
}
