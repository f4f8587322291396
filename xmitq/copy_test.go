package xmitq

import (
	"testing"

	"github.com/zmqdr/zmqdr/xmitq/internal/format"
)

func TestPartOfABindingOutlastsTakeovers(t *testing.T) {
	from, _ := threeMessages(t, 1)
	defer from.Close()
	const handle = 3<<format.EpochShift | 12345
	same(t, "a handle's", LastingPart(handle), 12345)
	same(t, "after two takeovers", LastingPart(foreignBinding(foreignBinding(handle, from), from)), 12345)
	same(t, "a slot's, in two classes", []uint32{LastingPart(slotID(1, 77)), LastingPart(slotID(2, 77))}, []uint32{77, 77})
}
