// Package compress holds the codecs for stored message bodies.
//
// A packed value is one byte that names its codec, then the data.
package compress

import (
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	codecRaw  = 0
	codecZstd = 1
)

// MaxSize is the most that one value may unpack to.
const MaxSize = 1 << 20

// The options are constants, so neither constructor can fail.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(256<<10), zstd.WithEncoderConcurrency(2))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxSize), zstd.WithDecoderConcurrency(4))
		return d
	})
)

// Pack appends src to dst, compressed if that makes it smaller.
// src may hold at most [MaxSize] bytes.
func Pack(dst, src []byte) []byte {
	packed := encoder().EncodeAll(src, append(dst, codecZstd))
	if len(packed)-len(dst) <= len(src) {
		return packed
	}
	return append(append(packed[:len(dst)], codecRaw), src...)
}

// Unpack returns the bytes that [Pack] was given. The result may alias packed.
func Unpack(packed []byte) ([]byte, error) {
	if len(packed) == 0 {
		return nil, errors.New("packed value is empty")
	}
	switch packed[0] {
	case codecRaw:
		return packed[1:], nil
	case codecZstd:
		return decoder().DecodeAll(packed[1:], nil)
	default:
		return nil, fmt.Errorf("unknown codec %d", packed[0])
	}
}
