package link

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

var header = wire.Header{Framing: wire.Multiplexed, BigEndian: true}

func pair(t *testing.T) (a, b *Conn) {
	near, far := net.Pipe()
	a, b = New(near, nil, time.Minute), New(far, nil, time.Minute)
	t.Cleanup(a.Close)
	t.Cleanup(b.Close)
	return a, b
}

func TestALongCallIsCutAndJoinedAgain(t *testing.T) {
	want := bytes.Repeat([]byte("an event "), 1001)
	for _, compression := range []byte{wire.CompressNone, wire.CompressFast} {
		synctest.Test(t, func(t *testing.T) {
			sender, receiver := pair(t)
			sender.Transmission, sender.Compression = wire.MinTransmission, compression
			go func() { // if it fails, so does a read
				_ = sender.Send(Out{Header: header.With(wire.TypePut, wire.FlagWhole), Call: &wire.Call{}, Data: bytes.NewReader(want), Size: len(want)})
			}()
			first, err := receiver.Read()
			if err != nil || first.Length()+len(first.Body) != wire.MinTransmission {
				t.Fatalf("the first segment has %d bytes: %v", len(first.Body), err)
			}
			data := NewData(&first.Header, first.Body[wire.CallLength:], receiver.Read)
			got, err := io.ReadAll(&data)
			if !errors.Is(err, ErrShortData) || !bytes.Equal(bytes.TrimRight(got, "\x00"), want) {
				t.Errorf("%d of %d bytes came: %v", len(got), len(want), err)
			}
			if shrank := receiver.meter.Received.Load() < int64(len(want)); shrank != (compression != wire.CompressNone) {
				t.Errorf("with compression %d, %d bytes were received", compression, receiver.meter.Received.Load())
			}
		})
	}
}

func TestOnlyAPeerThatIgnoresAHeartbeatIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asker, peer := pair(t)
		go func() {
			for answers := 3; ; answers-- {
				if _, err := peer.Read(); err != nil || answers == 0 || peer.Heartbeat(header, wire.FlagWhole) != nil {
					return
				}
			}
		}()
		began := time.Now()
		if _, err := asker.ReadLive(header, time.Second); err == nil || time.Since(began) != 5*time.Second {
			t.Errorf("after three answers it ended in %s: %v", time.Since(began), err)
		}
	})
}
