package compress

import (
	"bytes"
	"testing"
)

func TestRepetitionShrinks(t *testing.T) {
	for _, size := range []int{1 << 10, maxSize} {
		if packed := Pack(nil, bytes.Repeat([]byte("events, "), size/8)); len(packed) > size/10 {
			t.Errorf("%d bytes pack to %d", size, len(packed))
		}
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add([]byte{})
	f.Add([]byte{codecS2, 0xFF, 0xFF, 0xFF, 0x7F})
	f.Add(bytes.Repeat([]byte("abc"), zstdFrom))
	f.Fuzz(func(t *testing.T, value []byte) {
		if got, _ := Unpack(value); len(got) > max(maxSize, len(value)) {
			t.Fatal("it unpacks past the limit")
		}
		for _, packed := range [][]byte{Pack([]byte("kept"), value), PackQuickly([]byte("kept"), value)} {
			if got, err := Unpack(packed[4:]); err != nil || !bytes.Equal(got, value) || len(packed) > len(value)+5 || string(packed[:4]) != "kept" {
				t.Fatalf("%x came back as %x: %v", value, got, err)
			}
		}
	})
}
