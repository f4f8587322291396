package test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/rig"
)

func TestStatusPageInChromium(t *testing.T) {
	needs(t, rig.Have("chromium"), "chromium")
	t.Parallel()
	const markup = "<img src=x onerror=alert(1)>"
	gateway, targets := gatewayTo(t, 2, &rig.Routes{Queue: fmt.Sprintf("description: %q", markup+"\x1b[2J")})
	targets[1].Kill()
	awaitState(t, gateway, "X2", channel.Retrying)
	conn, err := client.Dial(t.Context(), client.Options{Address: gateway.Address, Channel: rig.Channel, Application: "<b>bold\x07"})
	rig.Must(t, err)
	defer conn.Close()
	app{conn, t}.output("RQ").put("one", "two")
	rig.Await(t, "a sample", func() bool { _, past := gateway.Fetch("/history.json"); return strings.Contains(past, "X1") })

	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	dom, err := exec.CommandContext(ctx, "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+t.TempDir(), "--virtual-time-budget=1500", "--dump-dom", "http://"+gateway.HTTP).Output()
	rig.Must(t, err)
	contains(t, string(dom), "<h3>RQ</h3>", "100%", "not available", "connection refused", "RQ → X1", "<polyline", "&lt;img src=x", "&lt;b&gt;bold")
	same(t, "text that became markup", regexp.MustCompile(`(?:^|>)[^<"]*<(img|b>bold)`).FindString(string(dom)), "")
	same(t, "control characters in the terminal", strings.ContainsAny(gateway.Run("disp"), "\x1b\x07"), false)
}

func TestDeployFilesAndDocsNameRealMetrics(t *testing.T) {
	t.Parallel()
	routes := &rig.Routes{Channel: "watch_remote: true", Rest: homeAt(node(t, "HOME", "{}"), "")}
	_, routes.Addresses = rig.Targets(t, binary, 1)
	gateway := pooled(node(t, "GW", routes), startDatabase(t).Address).Start().AwaitRunning()
	_, err := connect(t, gateway).Open("X1", "", mq.OpenOutput)
	refused(t, err, mq.XmitQUsageError)
	_, metrics := gateway.Fetch("/metrics")
	read := func(path string) string {
		content, err := os.ReadFile(filepath.Join("..", path))
		rig.Must(t, err)
		return string(content)
	}
	metric := regexp.MustCompile(`zmqdr_[a-z_]+`)
	for _, path := range []string{"deploy/alerts.yaml", "deploy/dashboard.json", "docs/monitoring.md"} {
		names := metric.FindAllString(read(path), -1)
		same(t, path+" names some", len(names) > 5, true)
		for _, name := range names {
			contains(t, metrics, "# TYPE "+name+" ")
		}
	}
	contains(t, read("docs/monitoring.md"), metric.FindAllString(metrics, -1)...)
	same(t, "the dashboard is JSON", json.Valid([]byte(read("deploy/dashboard.json"))), true)

	needs(t, rig.Have("promtool"), "promtool, which comes with Prometheus")
	lint := exec.Command("promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(metrics)
	for _, cmd := range []*exec.Cmd{lint, exec.Command("promtool", "check", "rules", "../deploy/alerts.yaml")} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
	}
}
