package test

import (
	"bytes"
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mqclient"
	"github.com/zmqdr/zmqdr/internal/rig"
	"github.com/zmqdr/zmqdr/internal/wire"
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
		if !fromClient {
			return rig.Pass
		}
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
		return rig.Pass
	})
	return r, proxy.Address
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
func channelCalls(t *testing.T, o mqclient.Options, idle func()) {
	conn, err := mqclient.Dial(context.Background(), o)
	rig.Must(t, err)
	defer conn.Close()
	queue, err := conn.Open("EVENTS", "T1", mq.OpenOutput|mq.OpenInputShared|mq.OpenInquire|mq.OpenFailIfQuiescing)
	rig.Must(t, err)
	id := func(n int) mq.ID { return mq.ID([]byte(strings.Repeat(" ", 23) + string(rune('0'+n)))) }
	for n, size := range []int{5, 100_000, 5} {
		d, response := mq.NewDescriptor(), []int32{mq.PutSyncResponse, mq.PutSyncResponse, mq.PutAsyncResponse}[n]
		d.MsgID, d.CCSID = id(n), mq.CCSIDLatin1
		_, err = queue.Put(mqclient.NewPut(d, mq.PutSyncpoint|mq.PutFailIfQuiescing|response, size), bytes.NewReader(make([]byte, size)))
		rig.Must(t, err)
	}
	_, err = conn.Stat()
	rig.Must(t, err)
	rig.Must(t, conn.Commit())
	_, err = queue.Get(mqclient.Wanted{Selection: mqclient.ByMsgID(id(0)), Options: mq.GetSyncpoint, Buffer: 4096})
	rig.Must(t, err)
	rig.Must(t, conn.Backout())
	_, _, err = queue.Inquire(mq.AttrCurrentDepth, mq.AttrOpenInputCount)
	rig.Must(t, err)
	idle()
	rig.Must(t, queue.Close(0))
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

// Each segment that our client sends must be one that IBM's sent.
func TestIBMSaysWhatOurClientSays(t *testing.T) {
	for name, password := range map[string]string{"level 17": "", "level 12": secret} {
		t.Run(name, func(t *testing.T) {
			needsJava(t)
			routes, settings, options := rig.TargetRoutes+"inbound: {heartbeat: 1s}\n", []string{}, mqclient.Options{Channel: rig.Channel}
			if password != "" {
				routes, settings = routes+usersSection(t, ""), []string{"user=alice", "password=" + secret}
				options.User, options.Password, options.PasswordWithoutTLS = "alice", secret, true
			}
			server := node(t, "T1", routes).Start()
			theirs, address := record(t, server.Address)
			p := launch(t, rig.Usual, "Base.channelCalls", append(settings, "address="+address)...)
			p.AwaitOutput(t, "idle")
			theirs.await(t, "a heartbeat", isHeartbeatAnswer)
			p.passes()
			ours, address := record(t, server.Address)
			options.Address = address
			channelCalls(t, options, func() { ours.await(t, "a heartbeat", isHeartbeatAnswer) })

			all, mine := theirs.await(t, "the end", isGoodbye), ours.await(t, "the end", isGoodbye)
			if password != "" {
				mine = mine[1:] // we open with level 12, which IBM's client proposes only when it is told to
			}
			for _, s := range mine {
				if !slices.ContainsFunc(all, func(other said) bool { return cmp.Equal(s, other, mayDiffer) }) {
					t.Errorf("IBM's client never sent this %s (-IBM +ours):\n%s", s.Header.Type, nearest(s, all))
				}
			}
			same(t, "the order of the calls", unitOfWork(mine), unitOfWork(all))
		})
	}
}

// unitOfWork lists the segments from the first put to the backout.
func unitOfWork(segments []said) (types []wire.Type) {
	for _, s := range segments {
		if kind := s.Header.Type; (kind == wire.TypePut || len(types) > 0) && kind != wire.TypeHeartbeat && !slices.Contains(types, wire.TypeBackout) {
			types = append(types, kind)
		}
	}
	return types
}

func nearest(s said, among []said) (best string) {
	for _, other := range among {
		if diff := cmp.Diff(other, s, mayDiffer); other.Header.Type == s.Header.Type && (best == "" || len(diff) < len(best)) {
			best = diff
		}
	}
	return best
}
