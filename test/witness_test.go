package test

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/stage"
)

// said is a client's segment, decoded.
type said struct {
	Header  wire.Header
	Records []field.Record
	Data    []byte
}

type recording struct {
	mu       sync.Mutex
	segments []said
}

func record(t *testing.T, server string) (*recording, string) {
	r, proxy := &recording{}, rig.NewProxy(t, server)
	proxy.SetJudge(func(fromClient bool, s wire.Segment) rig.Verdict {
		if fromClient {
			r.add(t, s)
		}
		return rig.Pass
	})
	return r, proxy.Address
}

func (r *recording) add(t *testing.T, s wire.Segment) {
	decoded := said{Header: s.Header, Data: s.Body}
	if s.Flags&wire.FlagFirst != 0 {
		var err error
		decoded.Records = wire.Records(s.Type)
		if decoded.Data, err = s.Decode(decoded.Records...); err != nil {
			t.Error(err)
		}
		if spi, is := decoded.Records[len(decoded.Records)-1].(*wire.SPI); is && spi.Verb == wire.VerbOpen {
			open := &wire.SPIOpen{}
			_, _ = field.Decode(spi.Own.Content, s.Format(), open) // a failure shows as a difference
			decoded.Records, spi.Own.Content = append(decoded.Records, open), nil
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.segments = append(r.segments, decoded)
}

func (r *recording) await(t *testing.T, what string, test func(said) bool) []said {
	var segments []said
	rig.Await(t, what, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		segments = slices.Clone(r.segments)
		return slices.ContainsFunc(segments, test)
	})
	return segments
}

func isHeartbeatAnswer(s said) bool {
	return s.Header.Type == wire.TypeHeartbeat && s.Header.Flags&wire.FlagConfirm == 0
}

func isGoodbye(s said) bool { return s.Header.Flags&wire.FlagCloseChannel != 0 }

// channelCalls is Base.channelCalls, with our client.
func channelCalls(t *testing.T, o client.Options, idle func()) {
	conn, err := client.Dial(context.Background(), o)
	rig.Must(t, err)
	defer conn.Close()
	queue, err := conn.Open("EVENTS", "T1", mq.OpenOutput|mq.OpenInputShared|mq.OpenInquire|mq.OpenFailIfQuiescing)
	rig.Must(t, err)
	second, err := conn.Open("EVENTS", "T1", mq.OpenInputShared)
	rig.Must(t, err)
	id := func(n int) mq.ID { return mq.ID([]byte(strings.Repeat(" ", 23) + string(rune('0'+n)))) }
	for n, size := range []int{5, 100_000, 5} {
		d, response := mq.NewDescriptor(), []int32{mq.PutSyncResponse, mq.PutSyncResponse, mq.PutAsyncResponse}[n]
		d.MsgID, d.CCSID = id(n), mq.CCSIDLatin1
		_, err = queue.Put(client.NewPut(d, mq.PutSyncpoint|mq.PutFailIfQuiescing|response, size), bytes.NewReader(make([]byte, size)))
		rig.Must(t, err)
	}
	_, err = conn.Stat()
	rig.Must(t, err)
	rig.Must(t, conn.Commit())
	get := func(from *client.Queue, n int) error {
		_, err := from.Get(client.Wanted{Selection: client.ByMsgID(id(n)), Options: mq.GetSyncpoint, Buffer: 4096})
		return err
	}
	for i, from := range []*client.Queue{queue, second, queue, second} {
		rig.Must(t, get(from, []int{0, 0, 2, 0}[i]))
		rig.Must(t, conn.Backout())
	}
	refused(t, get(queue, 9), mq.NoMsgAvailable)
	_, _, err = queue.Inquire(mq.AttrCurrentDepth, mq.AttrOpenInputCount, mq.AttrTriggerControl)
	rig.Must(t, err)
	idle()
	rig.Must(t, queue.Close(0))
	rig.Must(t, second.Close(0))
	rig.Must(t, conn.Disconnect())
}

// mayDiffer names every field that the comparison leaves out.
var mayDiffer = cmp.Options{
	cmp.Exporter(func(reflect.Type) bool { return true }),
	cmpopts.EquateEmpty(),
	cmpopts.IgnoreFields(wire.Initial{}, "Random", "Process"),
	cmpopts.IgnoreFields(wire.Header{}, "Conversation"),
	cmpopts.IgnoreFields(wire.Connect{}, "ApplName"),
	cmpopts.IgnoreFields(wire.Call{}, "Handle"),
	cmpopts.IgnoreFields(wire.Demand{}, "Handle"),
	cmpopts.IgnoreFields(wire.SPIOpen{}, "Options"), // JMS cannot ask for input, output and inquiry at once
}

// Each segment that our client sends must equal its counterpart among those that IBM's sent.
func TestIBMSaysWhatOurClientSays(t *testing.T) {
	for name, c := range map[string]struct {
		password string
		server   stage.Script
	}{
		"as captured":      {},
		"level 12":         {password: secret},
		"with MQGET":       {server: stage.Script{PlainGet: true}},
		"no lists, no tag": {server: stage.Script{Refuse: [3]byte{0, wire.CapDistributionLists, wire.CapConnectionTag}}},
	} {
		t.Run(name, func(t *testing.T) {
			needsJava(t)
			routes, settings, options := rig.TargetRoutes+"inbound: {heartbeat: 2s}\n", []string{}, client.Options{Channel: rig.Channel}
			if c.password != "" {
				routes, settings = routes+usersSection(t, ""), []string{"user=alice", "password=" + secret}
				options.User, options.Password, options.PasswordWithoutTLS = "alice", secret, true
			}
			server := node(t, "T1", routes).Start()
			acting := actFor(t, server.Address, c.server)
			theirs, address := record(t, acting)
			p := launch(t, rig.Usual, "Base.channelCalls", append(settings, "address="+address)...)
			p.AwaitOutput(t, "idle")
			rig.Await(t, "a heartbeat on its second socket", func() bool { // a slow start gives the first one too
				all := theirs.await(t, "the end of its first socket", isGoodbye)
				return slices.ContainsFunc(all[slices.IndexFunc(all, isGoodbye):], isHeartbeatAnswer)
			})
			p.passes()
			ours, address := record(t, acting)
			options.Address = address
			channelCalls(t, options, func() { ours.await(t, "a heartbeat", isHeartbeatAnswer) })

			var all []said
			rig.Await(t, "both of its sockets to end", func() bool {
				all = theirs.await(t, "the end", isGoodbye)
				return isGoodbye(all[len(all)-1]) && slices.IndexFunc(all, isGoodbye) < len(all)-1
			})
			want, got := counterparts(all), withOneHeartbeat(ours.await(t, "the end", isGoodbye))
			if c.password != "" {
				want, got = want[1:], got[1:] // we open with level 12, which IBM's client proposes only when it is told to
			}
			if diff := cmp.Diff(want, got, mayDiffer); diff != "" {
				t.Errorf("-IBM +ours:\n%s", diff)
			}
		})
	}
}

// counterparts picks, out of IBM's segments, the one for each of ours. Our client connects and opens
// as JMS does, which IBM's does on a first socket, and makes its other calls as the base classes do on a second.
func counterparts(all []said) []said {
	first := func(in []said, kind wire.Type) int {
		return slices.IndexFunc(in, func(s said) bool { return s.Header.Type == kind })
	}
	split := slices.IndexFunc(all, isGoodbye) + 1
	jms, base := withOneHeartbeat(all[:split]), withOneHeartbeat(all[split:])
	identify := slices.IndexFunc(base, func(s said) bool {
		q, is := s.Records[len(s.Records)-1].(*wire.Inquire)
		return is && slices.Equal(q.Selectors, []int32{mq.AttrQMgrName, mq.AttrQMgrIdentifier})
	})
	query, open := jms[first(jms, wire.TypeSPI)], jms[first(jms, wire.TypeSPI)+1]
	work := base[first(base, wire.TypePut):]
	// The base classes end by closing their handle on the queue manager and committing, which MQDISC does anyway.
	tidying := first(work, wire.TypeClose) + 2
	return slices.Concat(jms[:first(jms, wire.TypeOpen)+1], []said{base[identify], query, open, open}, work[:tidying], work[first(work, wire.TypeDisconnect):])
}

// withOneHeartbeat moves the first answer to a heartbeat to the end, and drops the rest, since they come at any time.
func withOneHeartbeat(segments []said) []said {
	rest := slices.DeleteFunc(slices.Clone(segments), func(s said) bool { return s.Header.Type == wire.TypeHeartbeat })
	if at := slices.IndexFunc(segments, isHeartbeatAnswer); at >= 0 {
		rest = append(rest, segments[at])
	}
	return rest
}

// An intake's opens, inquiries and gets must equal those of IBM's client, up to the end of its first batch.
func TestIBMSaysWhatAnIntakeSays(t *testing.T) {
	for name, script := range map[string]stage.Script{"as captured": {}, "with MQGET": {PlainGet: true}} {
		t.Run(name, func(t *testing.T) {
			needsJava(t)
			source := node(t, "QM0", rig.SourceRoutes).Start()
			bodies := []string{"small", strings.Repeat("large", 400_000), "small"}
			connect(t, source).put1(rig.SourceQueue, bodies...)
			script.Source.Queue, script.Source.Numbers = rig.SourceQueue, map[int32]int32{mq.AttrUsage: 1, mq.AttrDistLists: 0}
			acting := actFor(t, source.Address, script)
			theirs, address := record(t, acting)
			// Unless it is told to start with all the room, IBM's client asks for 4 KiB, and again if that is too little.
			launch(t, rig.Usual, "Intake.calls", "address="+address, fmt.Sprint("com.ibm.mq.jmqi.defaultMaxMsgSize=", mq.MaxMessage)).passes()
			want := aboutTheSource(theirs.await(t, "the end", isGoodbye))

			ours := &recording{}
			synctest.Test(t, func(t *testing.T) { // on a real clock, a slow moment would end the batch
				s := &stage.Stage{T: t}
				source := s.Start("QM0", rig.SourceRoutes)
				source.Put(rig.SourceQueue, bodies...)
				script.Request = func(segment wire.Segment) { ours.add(t, segment) }
				s.Act("source:1414", source, script)
				s.Start("GW", rig.Routes{Addresses: []string{"down:1414"}, Rest: rig.Intake("source:1414")}.String())
				s.Within(time.Minute, "an empty source", func() bool { return source.Depth(rig.SourceQueue) == 0 })
			})
			got := aboutTheSource(ours.segments)
			const opens, inquiries, gets = 2, 3, 4
			if diff := cmp.Diff(want, got[:opens+inquiries+gets], mayDiffer); diff != "" {
				t.Errorf("-IBM +ours:\n%s", diff)
			}
		})
	}
}

// aboutTheSource leaves out what a client says to connect, and about markers, and how long a get waits.
func aboutTheSource(all []said) (picked []said) {
	for _, s := range all {
		if len(s.Records) == 0 {
			continue
		}
		var isAbout bool
		switch r := s.Records[len(s.Records)-1].(type) {
		case *wire.SPIOpen:
			// Ours is laid out as JMS's is, which cannot ask for these options. So only those are compared here.
			isAbout = r.Object.Name.String() == rig.SourceQueue
			s = said{Header: s.Header, Data: fmt.Appendf(nil, "options %#x, internal %#x", r.Options, r.Internal)}
		case *wire.Inquire:
			isAbout = len(picked) > 0 && r.Selectors[0] != mq.AttrQMgrName
		case *wire.Demand:
			isAbout = r.MaxLength != client.MarkerBuffer
			r.Wait = min(r.Wait, 1)
		case *wire.Get:
			isAbout = r.Length != client.MarkerBuffer
			r.Options.Wait = min(r.Options.Wait, 1)
		}
		if isAbout {
			picked = append(picked, s)
		}
	}
	return picked
}
