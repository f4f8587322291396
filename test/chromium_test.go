package test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/test/rig"
)

// tab is a page in Chromium, driven through the DevTools protocol: JSON messages, each ended by a zero byte, on descriptors 3 and 4.
type tab struct {
	t       *testing.T
	in, out *os.File
	answers *bufio.Reader
	session string
	lastID  int
}

func openTab(t *testing.T, url string) *tab {
	needs(t, rig.Have("chromium"), "chromium")
	theirIn, in, err := os.Pipe()
	rig.Must(t, err)
	out, theirOut, err := os.Pipe()
	rig.Must(t, err)
	cmd := exec.Command("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+t.TempDir(), "--remote-debugging-pipe")
	cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	browser, b := rig.Start(t, "Chromium", cmd), &tab{t: t, in: in, out: out, answers: bufio.NewReader(out)}
	_, _ = theirIn.Close(), theirOut.Close()
	t.Cleanup(func() { _ = in.Close(); browser.Wait(t); _ = out.Close() }) // it exits when the pipe closes
	target := b.call("Target.createTarget", map[string]any{"url": url}).TargetID
	b.session = b.call("Target.attachToTarget", map[string]any{"targetId": target, "flatten": true}).SessionID
	return b
}

type devToolsResult struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value any }
}

func (b *tab) call(method string, params map[string]any) devToolsResult {
	b.lastID++
	request := map[string]any{"id": b.lastID, "method": method, "params": params}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	text, _ := json.Marshal(request)
	_, err := b.in.Write(append(text, 0))
	rig.Must(b.t, err)
	rig.Must(b.t, b.out.SetReadDeadline(time.Now().Add(rig.Patience)))
	for {
		text, err := b.answers.ReadBytes(0)
		rig.Must(b.t, err)
		var answer struct {
			ID     int
			Result devToolsResult
		}
		rig.Must(b.t, json.Unmarshal(text[:len(text)-1], &answer))
		if answer.ID == b.lastID {
			return answer.Result
		}
	}
}

// value is that of a JavaScript expression, or "<nil>" if that throws.
func (b *tab) value(expression string) string {
	return fmt.Sprint(b.call("Runtime.evaluate", map[string]any{"expression": expression, "returnByValue": true}).Result.Value)
}

func (b *tab) await(condition string) {
	b.t.Helper()
	rig.Await(b.t, condition, func() bool { return b.value(condition) == "true" })
}

func (b *tab) resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride", map[string]any{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < height})
}

// screenshot saves one if ZMQDR_SCREENSHOTS names a directory.
func (b *tab) screenshot(name string) {
	if dir := os.Getenv("ZMQDR_SCREENSHOTS"); dir != "" {
		rig.Must(b.t, os.WriteFile(filepath.Join(dir, name+".png"), b.call("Page.captureScreenshot", map[string]any{}).Data, 0o600))
	}
}
