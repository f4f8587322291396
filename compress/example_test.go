package compress_test

import (
	"bytes"
	"fmt"

	"github.com/zmqdr/zmqdr/compress"
)

func Example() {
	plain := bytes.Repeat([]byte("booking "), 1000)
	packed := compress.Pack(nil, plain)
	unpacked, err := compress.Unpack(packed)
	fmt.Println(len(packed) < len(plain)/10, bytes.Equal(unpacked, plain), err)
	// Output: true true <nil>
}
