package wire

import (
	"bytes"
	"testing"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

func encode(h Header, records ...field.Record) []byte {
	s := Segment{Header: h}
	for _, r := range records {
		s.Body = field.Append(s.Body, h.Format(), r)
	}
	return s.Append(nil)
}

// reencode returns nil for bytes that are not a segment.
func reencode(raw []byte) []byte {
	if len(raw) < PrefixLength {
		return nil
	}
	if length, err := SegmentLength(raw); err != nil || length != len(raw) {
		return nil
	}
	s, err := ParseSegment(raw)
	if err != nil || s.Expand() != nil {
		return nil
	}
	records := Records(s.Type)
	rest, err := s.Decode(records...)
	if err != nil {
		return nil
	}
	return encode(s.Header, append(records, (*Raw)(&rest))...)
}

func samples() (all [][]byte) {
	object, put := NewObject(mq.ObjectQueue, "RQ", ""), Put{Descriptor: mq.NewDescriptor(), Options: PutOptions{Version: 2}}
	for _, h := range []Header{{Framing: Plain, BigEndian: true, CCSID: 500}, {Framing: Multiplexed, Conversation: 3, CCSID: 819}} {
		as := func(t Type) Header { return h.With(t, FlagWhole) }
		all = append(all,
			encode(as(TypeInitial), new(NewInitial())), encode(as(TypeCredentials), NewCredentials("user", "word", Level)),
			encode(as(TypeConnect), &Call{}, NewConnect("QM", "app", new(NewInitial()))), encode(as(TypeOpen), &Call{}, NewOpen(object, mq.OpenOutput)),
			encode(as(TypePut1), &Call{}, &Put1{Object: object, Put: put}), encode(as(TypeInquire), &Call{}, &Inquire{Selectors: []int32{1, 2}}),
			encode(as(TypeSPI), &Call{}, NewSPI(VerbOpen, 2, 0, 'O', []byte("open"))), encode(as(TypeDemand), &Demand{Flags: DemandSelection}),
			encode(as(TypeDelivery), &Delivery{Queue: []byte("Q "), Descriptor: put.Descriptor}))
	}
	return all
}

func TestSamplesComeBackInBothByteOrders(t *testing.T) {
	for _, raw := range samples() {
		if got := reencode(raw); !bytes.Equal(got, raw) {
			t.Errorf("%x came back as %x", raw, got)
		}
	}
}

func FuzzSegment(f *testing.F) {
	for _, raw := range samples() {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		if once := reencode(raw); once != nil && len(once) <= maxSegment && !bytes.Equal(reencode(once), once) {
			t.Errorf("%x came back as %x", once, reencode(once))
		}
	})
}

func FuzzCompression(f *testing.F) {
	f.Add(bytes.Repeat([]byte("event"), 900), true)
	f.Add(bytes.Repeat([]byte("more"), 900), false)
	f.Fuzz(func(t *testing.T, data []byte, first bool) {
		s, structures := Segment{Header: Header{Type: TypePut}, Body: data[:min(len(data), MaxTransmission-100)]}, 0
		if first {
			s.Flags, s.Body, structures = FlagFirst, append(make([]byte, CallLength+8), s.Body...), CallLength+8
		}
		plain := s.Body
		s.Compress(CompressFast, structures)
		if err := s.Expand(); err != nil || !bytes.Equal(s.Body, plain) {
			t.Error("it did not come back:", err)
		}
	})
}
