package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/internal/rig"
)

// withBug builds the gateway with one line of its source replaced. The product itself has no such switch.
func withBug(t *testing.T, file, line, replacement string) string {
	t.Helper()
	slow(t)
	original, err := filepath.Abs(filepath.Join("..", file))
	rig.Must(t, err)
	source, err := os.ReadFile(original)
	rig.Must(t, err)
	same(t, "places to plant the bug in "+file, strings.Count(string(source), line), 1)
	dir := t.TempDir()
	planted, overlay, built := filepath.Join(dir, "planted.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "zmqdr")
	rig.Must(t, os.WriteFile(planted, []byte(strings.Replace(string(source), line, replacement, 1)), 0o600))
	mapping, _ := json.Marshal(map[string]any{"Replace": map[string]string{original: planted}})
	rig.Must(t, os.WriteFile(overlay, mapping, 0o600))
	rig.Must(t, rig.Build(built, mainPackage, "-overlay", overlay))
	return built
}

func TestTortureCatchesAResentBatch(t *testing.T) {
	t.Parallel()
	r := newTorture(t, withBug(t, "internal/channel/deliver.go", "		return end, s.delete(b)\n",
		`if b.at == askForNew { // keep the batch, though its marker shows that it was committed
			return end, s.Queue.Doubt().Settle(false, map[string][]byte{s.keyOf(&b.doubt): b.doubt.New[:]})
		}
		return end, s.delete(b)
`), "")
	same(t, "duplicates were found", r.run([]func(){r.breakCommitAnswer}, 6, 0).duplicated > 0, true)
}

func TestTortureCatchesAnEarlyAcknowledgement(t *testing.T) {
	t.Parallel()
	r := newTorture(t, withBug(t, "xmitq/commit.go", "err = group.Wait()", "if len(u.puts) == 0 { err = group.Wait() }"), "")
	same(t, "losses were found", r.run([]func(){r.killGateway}, 20, 0).lost > 0, true)
}
