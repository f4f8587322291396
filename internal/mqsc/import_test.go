package mqsc

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/conf"
)

func imported(t *testing.T, path string, o Options) (*conf.File, string) {
	t.Helper()
	routes, remarks, err := Import([]string{path}, o)
	if err != nil {
		t.Fatal(err)
	}
	file, _ := conf.Parse("f", routes) // Import has checked it
	return file, strings.Join(remarks, "\n")
}

func same(t *testing.T, want string, got ...any) {
	t.Helper()
	if fmt.Sprintf("%v", got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestScript(t *testing.T) {
	file, remarks := imported(t, "testdata/estate.mqsc", Options{})
	events, audit, lnx, hub := file.RemoteQueues["EVENTS"], file.RemoteQueues["AUDIT2"], file.Xmitqs["LNX1"], file.Xmitqs["TO.HUB"]
	same(t, "[{LNX1 Events.In LNX1} Today's events false]", events.Destination, events.Description, events.Persistent)
	same(t, "[{TO.HUB AUDIT FAR} true false]", audit.Destination, audit.Persistent, audit.Put)
	same(t, "[5000 [lnx1:1415 lnx1b:1414] 50 zlibfast CHANGE.ME]", lnx.MaxDepth, lnx.Channel.Conname, lnx.Channel.BatchSize, lnx.Channel.Compression, lnx.Channel.Svrconn)
	same(t, "[20000 20 EVENTS 3]", hub.MaxDepth, hub.Channel.BatchSize, file.Aliases["OLD.EVENTS"].Target, len(file.RemoteQueues))
	for _, want := range []string{"estate.mqsc:19: DEFINE QREMOTE(BROKEN)", "QLOCAL(REPLIES)", "MSGEXIT", "START CHANNEL", "xmitqs.LNX1.channel.svrconn"} {
		if !strings.Contains(remarks, want) {
			t.Errorf("%q is not in:\n%s", want, remarks)
		}
	}
}

func written(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "source")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestGroupBecomesRoutesAndNoEndpointCountsTwice(t *testing.T) {
	fleet := Fleet{Group: "ANY", Channel: "APP"}
	same(t, "[<nil> <nil> true]", fleet.Add("QM1=one:1414"), fleet.Add("QM2=two(1415),twob"), fleet.Add("QM2=three") != nil)
	table, _ := json.Marshal(fleet.CCDT())
	file, _ := imported(t, written(t, append([]byte("\uFEFF"), table...)), Options{Queues: []string{"ORDERS"}})
	same(t, "[[{{QM1 ORDERS QM1} 0 0 1 } {{QM2 ORDERS QM2} 0 0 1 }] 2 [two:1415 twob:1414]]",
		file.RoutedQueues["ORDERS"].Routes, len(file.Xmitqs), file.Xmitqs["QM2"].Channel.Conname)
}

func TestBadJSONHasAPlace(t *testing.T) {
	if _, _, err := Import([]string{written(t, []byte("{\"channel\": [\n  {},\n]}"))}, Options{}); err == nil || !strings.Contains(err.Error(), "source:3:1: ") {
		t.Error(err)
	}
}

func FuzzImport(f *testing.F) {
	script, _ := os.ReadFile("testdata/estate.mqsc")
	f.Add(script, "it's (1414)")
	f.Add([]byte(clusterListing), "")
	f.Add([]byte(`{"channel": [{"name": "A", "clientConnection": {"connection": [{"host": "h"}], "queueManager": "G"}}]}`), "")
	f.Fuzz(func(t *testing.T, content []byte, text string) {
		im := newImporter(Options{})
		if im.take("f", content) == nil {
			if routes, err := im.finish(); err == nil && len(routes) == 0 {
				t.Fatal("neither a file nor an error")
			}
		}
		text = strings.TrimSpace(strings.ToValidUTF8(text, ""))
		got, err := parameters("descr ('" + strings.ReplaceAll(text, "'", "''") + "')")
		if err != nil || len(got) != 1 || got[0] != (parameter{"DESCR", text}) {
			t.Fatalf("%q came back as %q: %v", text, got, err)
		}
	})
}
