package keyclass

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/zmqdr/zmqdr/xmitq/internal/format"
)

func TestANumberIsUsedAgainOnlyASweepAfterItsClassWasDropped(t *testing.T) {
	table := NewTable()
	var numbers []uint64
	use := func(origin string) {
		number, _ := table.Number(format.KeyClass{Queue: "Q", Origin: origin})
		table.AddSlots(table.Class(number), 1)
		numbers = append(numbers, number)
	}
	table.AddSlots(table.Class(2), 1) // a message whose note was lost
	use("first")
	use("second")
	table.AddSlots(table.Class(1), -1)
	dropped := table.DropUnused()
	use("first")
	dropped = append(dropped, table.DropUnused()...)
	use("third")
	use("second")
	if diff := cmp.Diff([][]uint64{{1, 3, 4, 1, 3}, {1}}, [][]uint64{numbers, dropped}); diff != "" {
		t.Error("the numbers given, and dropped:", diff)
	}
}
