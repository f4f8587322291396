package rig

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// BatchSteps are the segments of a batch, in their order.
var BatchSteps = []wire.Type{
	wire.TypeDemand, wire.TypeDelivery, wire.TypeNotification, wire.TypePut, wire.TypeStat, wire.TypeStat.Reply(), wire.TypeCommit, wire.TypeCommit.Reply(),
}

// Verdict is what a proxy does with a segment.
type Verdict int

// The verdicts. All but Pass drop the segment.
const (
	Pass     Verdict = iota
	Cut              // close both sides
	HalfOpen         // close the client's side, and leave the server's open until Heal
	Silence          // pass nothing more either way, and close nothing, until Heal
)

// Judge sees each segment. It may block, and is called from many goroutines.
type Judge func(fromClient bool, s wire.Segment) Verdict

// Proxy stands between MQ clients and a server, to watch, delay and break their traffic.
type Proxy struct {
	Address string
	Bytes   atomic.Int64 // from clients
	server  string
	framing func() framing // called for each connection
	delay   atomic.Int64
	rate    atomic.Int64 // bits a second, or 0
	judge   atomic.Pointer[Judge]
	workers sync.WaitGroup

	mu     sync.Mutex
	healed context.Context
	heal   context.CancelFunc
}

// A framing reads the next whole segment of one side of a connection.
type framing func(from io.Reader, fromClient bool) (raw []byte, s wire.Segment, err error)

// NewProxy serves until the test ends.
func NewProxy(t T, server string) *Proxy {
	t.Helper()
	return newProxy(t, server, func() framing { return readSegment })
}

func newProxy(t T, server string, framing func() framing) *Proxy {
	t.Helper()
	p := &Proxy{Address: FreeAddress(), server: server, framing: framing}
	p.healed, p.heal = context.WithCancel(context.Background())
	listener, err := net.Listen("tcp", p.Address)
	Must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	p.workers.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.workers.Go(func() { p.relay(ctx, client) })
		}
	})
	t.Cleanup(func() {
		stop()
		_ = listener.Close()
		p.workers.Wait()
	})
	return p
}

// SetRoundTrip delays each direction by half of d, without limiting the rate.
func (p *Proxy) SetRoundTrip(d time.Duration) { p.delay.Store(int64(d / 2)) }

// SetRate limits each direction of each connection to so many bits a second.
func (p *Proxy) SetRate(bits int64) { p.rate.Store(bits) }

// SetJudge replaces the judge. nil passes everything.
func (p *Proxy) SetJudge(j Judge) { p.judge.Store(&j) }

// Once gives a verdict on the next segment of a type, and closes the channel when it has.
func (p *Proxy) Once(kind wire.Type, verdict Verdict) <-chan struct{} {
	var spent atomic.Bool
	done := make(chan struct{})
	p.SetJudge(func(_ bool, s wire.Segment) Verdict {
		if s.Type != kind || spent.Swap(true) {
			return Pass
		}
		close(done)
		return verdict
	})
	return done
}

// Heal removes the judge, and closes what was left half open or silent.
func (p *Proxy) Heal() {
	p.SetJudge(nil)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.heal()
	p.healed, p.heal = context.WithCancel(context.Background())
}

// relay is one connection. The first verdict that is not Pass ends it.
type relay struct {
	*Proxy
	context.Context
	read    framing
	ended   atomic.Bool
	verdict chan ending
}

type ending struct {
	Verdict
	healed context.Context
}

func (p *Proxy) relay(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := net.DialTimeout("tcp", p.server, Patience)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r := &relay{Proxy: p, Context: ctx, read: p.framing(), verdict: make(chan ending, 1)}
	r.pump(client, server, true)
	r.pump(server, client, false)
	select {
	case <-ctx.Done():
	case end := <-r.verdict:
		if end.Verdict == Cut {
			return
		}
		if end.Verdict == HalfOpen {
			_ = client.Close()
		}
		select {
		case <-end.healed.Done():
		case <-ctx.Done():
		}
	}
}

func (r *relay) end(e ending) {
	if !r.ended.Swap(true) {
		r.verdict <- e
	}
}

type parcel struct {
	bytes []byte
	due   time.Time
}

func (r *relay) pump(from, to net.Conn, fromClient bool) {
	line := make(chan parcel, 4096)
	r.workers.Go(func() {
		defer close(line)
		buffered, sent := bufio.NewReaderSize(from, 64<<10), time.Now() // when the link has sent all that it was given
		for raw := r.next(buffered, fromClient); raw != nil; raw = r.next(buffered, fromClient) {
			if now := time.Now(); now.After(sent) {
				sent = now
			}
			if rate := r.rate.Load(); rate > 0 {
				sent = sent.Add(time.Duration(8 * int64(len(raw)) * int64(time.Second) / rate))
			}
			select {
			case line <- parcel{raw, sent.Add(time.Duration(r.delay.Load()))}:
			case <-r.Done():
			}
		}
	})
	r.workers.Go(func() {
		defer r.end(ending{Verdict: Cut})
		for p := range line {
			time.Sleep(time.Until(p.due))
			if _, err := to.Write(p.bytes); err != nil {
				return
			}
		}
	})
}

// next returns a segment to pass on, or nil at the end.
func (r *relay) next(from io.Reader, fromClient bool) []byte {
	raw, s, err := r.read(from, fromClient)
	if err != nil || r.ended.Load() {
		return nil
	}
	if fromClient {
		r.Bytes.Add(int64(len(raw)))
	}
	r.mu.Lock()
	healed := r.healed // before the judge, so that no Heal is missed
	r.mu.Unlock()
	if judge := r.judge.Load(); judge != nil && *judge != nil {
		if verdict := (*judge)(fromClient, s); verdict != Pass {
			r.end(ending{verdict, healed})
			return nil
		}
	}
	return raw
}

// readSegment is the framing of MQ.
func readSegment(r io.Reader, _ bool) (raw []byte, s wire.Segment, err error) {
	var prefix [wire.PrefixLength]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, s, err
	}
	length, err := wire.SegmentLength(prefix[:])
	if err != nil {
		return nil, s, err
	}
	raw = make([]byte, length)
	_, err = io.ReadFull(r, raw[copy(raw, prefix[:]):])
	s, _ = wire.ParseSegment(raw) // the server will complain
	return raw, s, err
}
