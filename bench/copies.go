package main

import (
	"path/filepath"

	"github.com/zmqdr/zmqdr/test/rig"
)

// copies compares a storing gateway whose puts each have one copy with one whose puts have none.
func copies(s *scenario) {
	copying := func() *rig.Node {
		routes := storingRoutes()
		routes.Queue += ", copy_to: FEED"
		routes.Rest += "\nremote_queues: {FEED: {xmitq: X1, remote_queue: FEED, remote_qmgr: T1, max_message_size: 100MiB}}"
		return s.node("GW", routes)
	}
	withCopy := putsTo(copying())
	withCopy.name = "one copy"
	rates := interleave(s, "puts with copies", entrant{putsTo(storing(s)), 16}, entrant{withCopy, 16})
	s.atLeast("a put with one copy, as a ratio to a plain one", rates[1].Median/rates[0].Median, 0.7)

	const count, size = 8, 8 << 20
	stored := func(gateway *rig.Node) float64 {
		send := putsTo(gateway).connect(s)
		for _, body := range noise(count, size) {
			rig.Must(s, send(body))
		}
		return diskUse(filepath.Join(gateway.DataDir, "badger"))
	}
	plain := stored(storing(s))
	s.figure("large bodies on disk with no copy, as a ratio to raw", plain/(count*size))
	s.atMost("large bodies on disk with one copy, as a ratio to that with none", stored(copying())/plain, 1.1)
}
