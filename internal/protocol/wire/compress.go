package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zlib"
)

// Compression methods. Each segment's data is a zlib stream of its own.
const (
	CompressNone = 0
	CompressFast = 2
	CompressHigh = 4
)

// Bits of Header.Flags2.
const (
	flagCompressed = 0x02
	flagHasCSH     = 0x04 // four bytes say where the stream starts, and its method
)

const (
	cshLength          = 4
	smallestCompressed = 64
)

var (
	deflaters = map[byte]*sync.Pool{CompressFast: deflaterPool(zlib.BestSpeed), CompressHigh: deflaterPool(zlib.DefaultCompression)}
	inflaters sync.Pool
)

func deflaterPool(level int) *sync.Pool {
	return &sync.Pool{New: func() any {
		w, _ := zlib.NewWriterLevel(nil, level) // the level is valid
		return w
	}}
}

// lead is how much of the body comes before a CSH, or before the stream when there is none.
func (h *Header) lead() int {
	switch {
	case h.Type == TypeDelivery:
		return pieceLength
	case h.Flags&FlagFirst != 0:
		return CallLength
	}
	return 0
}

// Compress replaces the data that follows the first structures bytes of the body, if that makes it shorter.
func (s *Segment) Compress(method byte, structures int) {
	data := s.Body[structures:]
	if method == CompressNone || len(data) < smallestCompressed {
		return
	}
	out := bytes.NewBuffer(make([]byte, 0, structures+len(data)/2))
	flags := byte(flagCompressed)
	out.Write(s.Body[:s.lead()])
	if s.Flags&FlagFirst != 0 {
		flags |= flagHasCSH
		out.Write(append(binary.BigEndian.AppendUint16(nil, uint16(plainHeaderLength+structures+cshLength)), 0, method))
	}
	out.Write(s.Body[s.lead():structures])
	w := deflaters[method].Get().(*zlib.Writer)
	defer deflaters[method].Put(w)
	w.Reset(out)
	_, _ = w.Write(data) // a buffer takes all
	_ = w.Close()
	out.Write(make([]byte, -out.Len()&3))
	if out.Len() < len(s.Body) {
		s.Body = out.Bytes()
		s.Flags2 |= flags
	}
}

// Expand undoes Compress, within the limit of one segment.
func (s *Segment) Expand() error {
	if s.Flags2&flagCompressed == 0 {
		return nil
	}
	structures, start := s.lead(), s.lead()
	if s.Flags2&flagHasCSH != 0 && len(s.Body) >= start+cshLength {
		structures = start + cshLength
		start = int(binary.BigEndian.Uint16(s.Body[start:])) - plainHeaderLength
	}
	if start < structures || start > len(s.Body) {
		return errors.New("a compressed segment's data starts outside it")
	}
	out := bytes.NewBuffer(slices.Concat(s.Body[:s.lead()], s.Body[structures:start]))
	if err := inflate(out, s.Body[start:]); err != nil {
		return fmt.Errorf("expand a compressed segment: %w", err)
	}
	if out.Len() > maxSegment {
		return fmt.Errorf("a compressed segment expands past the limit of %d bytes", maxSegment)
	}
	s.Body = out.Bytes()
	s.Flags2 &^= flagCompressed | flagHasCSH
	return nil
}

func inflate(out *bytes.Buffer, stream []byte) (err error) {
	r, pooled := inflaters.Get().(io.ReadCloser)
	if pooled {
		err = r.(zlib.Resetter).Reset(bytes.NewReader(stream), nil)
	} else {
		r, err = zlib.NewReader(bytes.NewReader(stream))
	}
	if err != nil {
		return err
	}
	defer inflaters.Put(r)
	_, err = out.ReadFrom(io.LimitReader(r, maxSegment+1))
	return err
}

// DataStart returns where a segment's message data starts, or the body's length if it has none that
// can be found.
func (s *Segment) DataStart() int {
	if !s.Type.CarriesData() {
		return len(s.Body)
	}
	if s.Flags&FlagFirst == 0 {
		return min(s.lead(), len(s.Body))
	}
	data, _ := s.Decode(Records(s.Type)...) // nil after an error
	return len(s.Body) - len(data)
}
