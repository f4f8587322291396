package stage

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Drop is the answer of [Script.Put] that makes an asynchronous put vanish with no trace in MQSTAT.
const Drop mq.Reason = -1

// The answers of [Script.Commit] that cut the connection, so that the client cannot know the outcome.
const (
	CutBeforeCommit mq.Reason = -2
	CutAfterCommit  mq.Reason = -3
)

// Script is how an [Actor] departs from the gateway behind it. Every field is optional.
// A function that returns [mq.OK] lets the call through. They are called from one goroutine for each socket.
type Script struct {
	// Greeting is the time before the first answer.
	Greeting time.Duration
	// Refuse holds the capability bits that are refused too. PlainGet allows MQGET on a shared socket.
	Refuse   [3]byte
	PlainGet bool

	Connect func(password string) mq.Reason
	Open    func(queue string) mq.Reason
	Put     func(p Put) mq.Reason
	// Commit is given the unit's puts. If it refuses, the unit is backed out, unless the reason is 2203 or 2549.
	Commit func(puts []Put) mq.Reason
	// Source makes one queue behave as an intake's source may.
	Source Source
	// Request sees each of the client's segments before the rest of the script does.
	Request func(s wire.Segment)
	// Answer may change each of the server's segments.
	Answer func(s *wire.Segment)
}

// Put is a message as an actor sees it.
type Put struct {
	Queue      string
	Descriptor mq.Descriptor
	Head       string // the data in its first segment
	Async      bool
}

// Actor stands in front of one of our gateways, and makes it do what IBM's documents say that a queue manager can.
type Actor struct {
	script atomic.Pointer[Script]
}

// NewActor serves until the test ends. It works on real sockets as it does on a [Network].
func NewActor(t interface{ Cleanup(func()) }, listener net.Listener, dial func(context.Context) (net.Conn, error), script Script) *Actor {
	a := &Actor{}
	a.Follow(script)
	ctx, stop := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	workers.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			workers.Go(func() { a.serve(ctx, client, dial) })
		}
	})
	t.Cleanup(func() {
		stop()
		_ = listener.Close()
		workers.Wait()
	})
	return a
}

// Follow replaces the script, also on open connections.
func (a *Actor) Follow(script Script) { a.script.Store(&script) }

// Rewrite decodes a segment's records, lets change alter them, and encodes them again.
func Rewrite(s *wire.Segment, change func(records []field.Record)) {
	records := wire.Records(s.Type)
	rest, err := s.Decode(records...)
	if err != nil {
		return // a refusal may end early
	}
	change(records)
	var body []byte
	for _, r := range records {
		body = field.Append(body, s.Format(), r)
	}
	s.Body = append(body, rest...)
}

// Protecting adds a policy of Advanced Message Security to the answer to each SPI open of a queue.
// No real one has been captured, so it is the empty one with an algorithm set.
func Protecting(queue string) Script {
	policy := make([]byte, 36)
	for _, n := range []uint32{3, 16, 5, 1, 3, 16, 7, 4} {
		policy = binary.BigEndian.AppendUint32(policy, n)
	}
	return Script{Answer: func(s *wire.Segment) {
		if s.Type == wire.TypeSPI.Reply() && bytes.Contains(s.Body, []byte(queue+" ")) {
			Rewrite(s, func(r []field.Record) {
				own := &r[1].(*wire.SPI).Own
				own.Content = slices.Concat(own.Content, policy)
			})
		}
	}}
}

// scene is one socket. Its client has one conversation, or makes one call at a time.
type scene struct {
	*Actor
	client, server *link.Conn

	isCut bool // before the call that is being judged

	mu       sync.Mutex
	password string
	opening  string
	queues   map[int32]string // by handle
	puts     []Put            // in the unit of work
	refused  wire.Stat        // the asynchronous puts that the script refused
	skipping bool             // the rest of a put that does not go through
	held     *link.Out        // its answer, once that rest has come
	source   sourceState
	commit   mq.Reason // to answer the commit with, when the server has done as it was told
}

func (a *Actor) serve(ctx context.Context, client net.Conn, dial func(context.Context) (net.Conn, error)) {
	defer client.Close()
	server, err := dial(ctx)
	if err != nil {
		return
	}
	const forever = 24 * time.Hour
	s := &scene{Actor: a, client: link.New(client, nil, forever), server: link.New(server, nil, forever), queues: map[int32]string{}}
	ctx, end := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { s.client.Close(); s.server.Close() })
	pump := func(from *link.Conn, take func(wire.Segment) error) {
		defer end()
		for {
			if segment, err := from.Read(); err != nil || take(segment) != nil {
				return
			}
		}
	}
	var answers sync.WaitGroup
	defer answers.Wait()
	answers.Go(func() {
		select {
		case <-time.After(a.script.Load().Greeting):
			pump(s.server, s.answer)
		case <-ctx.Done():
		}
	})
	pump(s.client, s.request)
}

func (s *scene) request(segment wire.Segment) error {
	script := s.script.Load()
	if script.Request != nil {
		script.Request(segment)
	}
	if segment.Flags&wire.FlagFirst != 0 {
		s.judge(script, &segment)
	}
	if s.isCut {
		return net.ErrClosed
	}
	if segment.Type == wire.TypeDemand {
		return s.demand(&script.Source, segment)
	}
	if !s.skipping {
		return s.server.Forward(segment)
	}
	s.skipping = segment.Flags&wire.FlagLast == 0
	if s.skipping || s.held == nil {
		return nil
	}
	return s.client.Send(*s.held)
}

// judge asks the script about a call. It holds no lock meanwhile, since a script may take its time.
func (s *scene) judge(script *Script, segment *wire.Segment) {
	records := wire.Records(segment.Type)
	rest, err := segment.Decode(records...)
	if err != nil {
		return
	}
	var reason mq.Reason
	switch r := records[len(records)-1].(type) {
	case *wire.Initial:
		if script.PlainGet {
			Rewrite(segment, func(r []field.Record) { r[0].(*wire.Initial).Capabilities[2] &^= wire.CapPlainGet })
		}
	case *wire.Credentials:
		s.password = string(r.Password)
	case *wire.Connect:
		reason = ask(script.Connect, s.password)
	case *wire.SPI:
		var open wire.SPIOpen
		if _, err := field.Decode(r.Own.Content, segment.Format(), &open); err == nil {
			s.locked(func() { s.opening = open.Object.Name.String() })
			reason = ask(script.Open, open.Object.Name.String())
			if reason == mq.OK && open.Object.Name.String() == script.Source.Queue {
				reason = ask(script.Source.Open, open.Options)
			}
		}
	case *wire.Open:
		s.locked(func() { s.opening = r.Object.Name.String() })
	case *wire.Get:
		reason = s.judgeGet(&script.Source, records[0].(*wire.Call).Handle, r.Options.Options)
	case *wire.Inquire:
		reason = s.judgeInquiry(&script.Source, records[0].(*wire.Call).Handle)
	case *wire.Put:
		reason = s.judgePut(script, records[0].(*wire.Call).Handle, r, rest)
		if s.skipping {
			return
		}
	default:
		s.judgeEndOfUnit(script, segment)
	}
	if reason != mq.OK {
		reply := &wire.Call{Completion: mq.Failed, Reason: reason}
		s.skipping, s.held = true, &link.Out{Header: segment.With(segment.Type.Reply(), wire.FlagWhole), Call: reply, Body: records[1]}
	}
}

func ask[T any](judge func(T) mq.Reason, about T) mq.Reason {
	if judge == nil {
		return mq.OK
	}
	return judge(about)
}

func (s *scene) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *scene) judgePut(script *Script, handle int32, request *wire.Put, data []byte) mq.Reason {
	put := Put{Descriptor: request.Descriptor, Head: string(data[:min(len(data), int(request.Length))]), Async: request.Options.Options&mq.PutAsyncResponse != 0}
	s.locked(func() { put.Queue = s.queues[handle] })
	reason := ask(script.Put, put)
	switch {
	case reason == mq.OK || reason == Drop && !put.Async:
		s.puts = append(s.puts, put)
		return mq.OK
	case !put.Async:
		return reason
	case reason != Drop:
		s.locked(func() { s.refused.Failed, s.refused.Reason = s.refused.Failed+1, cmp.Or(s.refused.Reason, reason) })
	}
	s.skipping, s.held = true, nil
	return reason
}

func (s *scene) judgeEndOfUnit(script *Script, segment *wire.Segment) {
	switch segment.Type {
	case wire.TypeCommit:
		reason := ask(script.Commit, s.puts)
		s.locked(func() { s.commit = reason })
		s.isCut = reason == CutBeforeCommit
		if !slices.Contains([]mq.Reason{mq.OK, mq.ConnectionStopping, mq.CallInterrupted, CutAfterCommit}, reason) {
			segment.Type = wire.TypeBackout
		}
		s.puts = nil
	case wire.TypeBackout:
		s.puts = nil
	}
}

func (s *scene) answer(segment wire.Segment) error {
	script := s.script.Load()
	s.mu.Lock()
	if segment.Type == wire.TypeCommit.Reply() && s.commit == CutAfterCommit {
		s.mu.Unlock()
		return net.ErrClosed
	}
	s.answerAsSource(&script.Source, &segment)
	switch segment.Type {
	case wire.TypeInitial:
		Rewrite(&segment, func(r []field.Record) {
			id := r[0].(*wire.Initial)
			for i, bits := range script.Refuse {
				id.Refused[i], id.Capabilities[i] = id.Refused[i]|id.Capabilities[i]&bits, id.Capabilities[i]&^bits
			}
		})
	case wire.TypeSPI.Reply(), wire.TypeOpen.Reply():
		Rewrite(&segment, func(r []field.Record) { s.queues[r[0].(*wire.Call).Handle] = s.opening })
	case wire.TypeStat.Reply():
		Rewrite(&segment, func(r []field.Record) {
			if stat := r[1].(*wire.Stat); s.refused.Failed > 0 {
				stat.Failed, stat.Completion, stat.Reason = stat.Failed+s.refused.Failed, mq.Failed, s.refused.Reason
			}
		})
		s.refused = wire.Stat{}
	case wire.TypeCommit.Reply(), wire.TypeBackout.Reply():
		if s.commit != mq.OK {
			var completion int32 = mq.Failed
			if s.commit == mq.BackedOut {
				completion = mq.Warning // as MQCMIT reports it
			}
			Rewrite(&segment, func(r []field.Record) { r[0].(*wire.Call).Completion, r[0].(*wire.Call).Reason = completion, s.commit })
			segment.Type, s.commit = wire.TypeCommit.Reply(), mq.OK
		}
	}
	s.mu.Unlock()
	if script.Answer != nil {
		script.Answer(&segment)
	}
	return s.client.Forward(segment)
}
