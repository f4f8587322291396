package wire_test

import (
	"bytes"
	"encoding/hex"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mqclient"
	"github.com/zmqdr/zmqdr/internal/rig"
	"github.com/zmqdr/zmqdr/internal/wire"
)

// captured is a segment between IBM's JMS client and a real queue manager.
type captured struct {
	wire.Segment
	fromServer bool
	raw        []byte
}

// The captures have no licence, so they are not in the repository.
func capture(t *testing.T, name string) (segments []captured) {
	dir := os.Getenv("ZMQDR_CAPTURES")
	if dir == "" {
		t.Skip("set ZMQDR_CAPTURES to a folder of captures")
	}
	content, err := os.ReadFile(filepath.Join(dir, name))
	rig.Must(t, err)
	for line := range strings.Lines(string(content)) {
		if words := strings.Fields(line); len(words) == 3 && words[0] != "#" {
			raw, err := hex.DecodeString(words[2])
			rig.Must(t, err)
			s, err := wire.ParseSegment(raw)
			rig.Must(t, err)
			segments = append(segments, captured{s, words[0] == "S", raw})
		}
	}
	if len(segments) == 0 {
		t.Fatal(name, "holds no segments")
	}
	return segments
}

func TestCapturesComeBackByteForByte(t *testing.T) {
	for _, c := range slices.Concat(capture(t, "jms-producer.txt"), capture(t, "jms-refused.txt")) {
		records, again := wire.Records(c.Type), wire.Segment{Header: c.Header}
		rest, err := c.Decode(records...)
		rig.Must(t, err)
		for _, r := range records {
			again.Body = field.Append(again.Body, c.Format(), r)
		}
		again.Body = append(again.Body, rest...)
		if !bytes.Equal(again.Append(nil), c.raw) || len(rest) > 3 && c.Type != wire.TypePut {
			t.Errorf("%s, with %d bytes unread, came back as\n%x, not\n%x", c.Type, len(rest), again.Append(nil), c.raw)
		}
	}
}

// replay answers each request with the queue manager's next reply of the right type.
func replay(t *testing.T, segments []captured) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	var server sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); server.Wait() })
	server.Go(func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		for raw, err := rig.ReadSegment(conn); err == nil; raw, err = rig.ReadSegment(conn) {
			request, _ := wire.ParseSegment(raw)
			want := map[wire.Type]wire.Type{wire.TypeInitial: wire.TypeInitial, wire.TypeCredentials: wire.TypeStatus}[request.Type]
			if request.Type.IsCall() {
				want = request.Type.Reply()
			}
			if at := slices.IndexFunc(segments, func(c captured) bool { return c.fromServer && c.Type == want }); at >= 0 {
				_, _ = conn.Write(segments[at].raw)
				segments = segments[at+1:]
			}
		}
	})
	return listener.Addr().String()
}

func TestOurClientAcceptsARealQueueManagersReplies(t *testing.T) {
	conn, err := mqclient.Dial(t.Context(), mqclient.Options{Address: replay(t, capture(t, "jms-producer.txt")), Channel: "APP.SVRCONN"})
	rig.Must(t, err)
	defer conn.Close()
	queue, err := conn.Open("ANY", "", mq.OpenOutput)
	rig.Must(t, err)
	put := mqclient.NewPut(mq.NewDescriptor(), mq.PutSyncResponse, 2)
	_, err = queue.Put(put, strings.NewReader("hi"))
	rig.Must(t, err)
	rig.Must(t, queue.Close(0))
	rig.Must(t, conn.Disconnect())
	if conn.QMgr != "QM1" || !strings.HasPrefix(conn.QMgrID, "QM1_2025") || !bytes.HasPrefix(put.Descriptor.MsgID[:], []byte("AMQ QM1")) {
		t.Errorf("understood %q, %q and MsgId %q", conn.QMgr, conn.QMgrID, put.Descriptor.MsgID[:])
	}
}

func TestOurClientUnderstandsARealRefusal(t *testing.T) {
	_, err := mqclient.Dial(t.Context(), mqclient.Options{Address: replay(t, capture(t, "jms-refused.txt")), Channel: "APP.SVRCONN"})
	if mq.ReasonOf(err) != mq.NotAuthorized {
		t.Error(err)
	}
}
