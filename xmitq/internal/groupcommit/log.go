// Package groupcommit gathers the commits that are waiting into one write of the journal.
package groupcommit

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// mostSpare is the size of the largest buffer that is kept for another group.
const mostSpare = 2 << 20

// Group is the records that one sync covers.
type Group struct {
	Number     uint64 // groups become durable in this order
	log        *Log
	generation uint64
	bytes      []byte
	done       chan struct{}
	err        error
}

// Wait returns once the group is on disk. After an error it may or may not be.
// If nothing is being written, the caller writes, which spares a lone put two changes of thread.
func (g *Group) Wait() error {
	if g.Number > g.log.Durable() && g.log.writing.TryLock() {
		g.log.writeWaiting()
		g.log.writing.Unlock()
	}
	if g.Number > g.log.Durable() {
		g.log.Flush()
	}
	<-g.done
	return g.err
}

// Log appends to a journal. It has one goroutine, stopped by Close, that writes when no waiter does.
type Log struct {
	journal seam.Journal
	onFail  func(error)
	durable atomic.Uint64
	wake    chan struct{}
	stopped chan struct{}

	writing sync.Mutex // guards what follows, and is taken before mu
	taken   []*Group
	failure error

	mu         sync.Mutex
	generation uint64
	used       int64    // of the generation, by its sealed groups
	filling    *Group   // nil when nothing waits
	sealed     []*Group // awaiting the writer
	last       *Group
	spares     [][]byte
}

// Start begins a generation that has never been written. onFail is told of the
// first failed write or sync; nothing is written after it.
func Start(journal seam.Journal, generation uint64, onFail func(error)) *Log {
	l := &Log{
		journal: journal, generation: generation, onFail: onFail,
		wake: make(chan struct{}, 1), stopped: make(chan struct{}), last: &Group{done: make(chan struct{})},
	}
	l.last.log = l
	close(l.last.done)
	go l.writeGroups()
	return l
}

// Append adds whatever encode appends to the group now filling. Wait or Flush then has it written.
func (l *Log) Append(encode func([]byte) []byte) *Group {
	l.mu.Lock()
	defer l.mu.Unlock()
	g := l.fillingGroup()
	g.bytes = encode(g.bytes)
	return g
}

// Flush has all that was appended written soon, and does not wait.
func (l *Log) Flush() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *Log) fillingGroup() *Group {
	if l.filling == nil {
		var spare []byte
		if n := len(l.spares) - 1; n >= 0 {
			spare, l.spares = l.spares[n], l.spares[:n]
		}
		l.filling = &Group{Number: l.last.Number + 1, log: l, bytes: spare, done: make(chan struct{})}
		l.last = l.filling
	}
	return l.filling
}

func (l *Log) sealFilling() {
	if g := l.filling; g != nil {
		g.generation = l.generation
		l.used += l.journal.Cost(len(g.bytes))
		l.sealed, l.filling = append(l.sealed, g), nil
	}
}

// Last returns the newest group, whose Wait covers everything appended so far.
func (l *Log) Last() *Group {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last
}

// Durable returns the number of the newest group on disk.
func (l *Log) Durable() uint64 { return l.durable.Load() }

// Used returns how much of the current generation is taken.
func (l *Log) Used() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.filling == nil {
		return l.used
	}
	return l.used + int64(len(l.filling.bytes))
}

// Turn ends the current generation and returns it with its last group.
// The generation before it must have been saved.
func (l *Log) Turn() (ended uint64, last *Group) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sealFilling()
	l.fillingGroup()
	l.sealFilling()
	l.generation++
	l.used = 0
	return l.generation - 1, l.last
}

func (l *Log) writeGroups() {
	defer close(l.stopped)
	for open := true; open; {
		_, open = <-l.wake
		l.writing.Lock()
		l.writeWaiting()
		l.writing.Unlock()
	}
}

func (l *Log) writeWaiting() { l.write(l.takeWaiting()) }

func (l *Log) takeWaiting() []*Group {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sealFilling()
	l.taken, l.sealed = l.sealed, l.taken[:0]
	return l.taken
}

func (l *Log) write(groups []*Group) {
	for _, g := range groups {
		var err error
		if l.failure == nil {
			err = l.journal.Append(g.generation, g.bytes)
		}
		l.settle(g, err)
	}
}

func (l *Log) settle(g *Group, err error) {
	if l.failure == nil && err != nil {
		l.failure = fmt.Errorf("write the recovery log: %w", err)
		l.onFail(l.failure)
	} else if l.failure == nil {
		l.durable.Store(g.Number)
	}
	l.finish(g, l.failure)
}

// Together writes one group of each of two logs in a single call of write. add must append to both,
// and then call seal before anything else can append to either. Only one call at a time may name
// any one log.
func Together(a, b *Log, add func(seal func()), write func(a, b seam.Written) error) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	b.writing.Lock()
	defer b.writing.Unlock()
	var ofA, ofB []*Group
	add(func() { ofA, ofB = a.takeWaiting(), b.takeWaiting() })
	a.write(ofA[:len(ofA)-1])
	b.write(ofB[:len(ofB)-1])
	x, y := ofA[len(ofA)-1], ofB[len(ofB)-1]
	err := cmp.Or(a.failure, b.failure)
	if err == nil {
		err = write(seam.Written{Generation: x.generation, Records: x.bytes}, seam.Written{Generation: y.generation, Records: y.bytes})
	}
	a.settle(x, err)
	b.settle(y, err)
	return err
}

func (l *Log) finish(g *Group, err error) {
	l.mu.Lock()
	if cap(g.bytes) <= mostSpare && len(l.spares) < 2 {
		l.spares = append(l.spares, g.bytes[:0])
	}
	l.mu.Unlock()
	g.bytes, g.err = nil, err
	close(g.done)
}

// Close writes what is waiting and stops. Nothing may be appended during or after it.
func (l *Log) Close() {
	close(l.wake)
	<-l.stopped
}
