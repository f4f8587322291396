package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/test/rig"
)

func TestWhatEachReleasePromisedIsStillThere(t *testing.T) {
	t.Parallel()
	gateway, _ := gatewayTo(t, 1, &rig.Routes{Channel: "watch_remote: true"})
	connect(t, gateway).output("RQ").put("one")
	rig.Await(t, "the far end to be seen", func() bool { return gateway.Display().Queues[0].Routes[0].FarEnd != nil })
	schema, err := os.ReadFile("../conf/schema.json")
	rig.Must(t, err)
	present := slices.Concat(commandsAndFlags(gateway), metricsAndLabels(gateway), routingKeys(t, schema),
		jsonPaths("json disp", decoded(t, gateway.Run("disp", "--json"))), jsonPaths("json explain", decoded(t, gateway.Run("explain", "RQ", "--json"))))
	slices.Sort(present)
	present = slices.Compact(present)
	if *release != "" {
		rig.Must(t, os.WriteFile("testdata/promised-"+*release+".txt", []byte(strings.Join(present, "\n")+"\n"), 0o600))
	}
	lists, _ := filepath.Glob("testdata/promised-*.txt")
	same(t, "there are lists", len(lists) > 0, true)
	for _, list := range lists {
		promised, err := os.ReadFile(list)
		rig.Must(t, err)
		for line := range strings.Lines(string(promised)) {
			if _, found := slices.BinarySearch(present, strings.TrimSpace(line)); !found {
				t.Errorf("%s promises what has gone or changed: %s", list, strings.TrimSpace(line))
			}
		}
	}
}

func commandsAndFlags(n *rig.Node) (lines []string) {
	for _, command := range regexp.MustCompile(`(?m)^  ([a-z]+)  `).FindAllStringSubmatch(n.Run("--help"), -1) {
		for _, flag := range regexp.MustCompile(`(?m)^ +((?:-\w, )?--[a-z-]+)`).FindAllStringSubmatch(n.Run(command[1], "--help"), -1) {
			lines = append(lines, "flag "+command[1]+" "+flag[1])
		}
	}
	return lines
}

func metricsAndLabels(n *rig.Node) (lines []string) {
	_, metrics := n.Fetch("/metrics")
	for _, sample := range regexp.MustCompile(`(?m)^zmqdr_\w+(\{.*\})?`).FindAllString(metrics, -1) {
		lines = append(lines, "metric "+regexp.MustCompile(`="[^"]*"`).ReplaceAllString(sample, ""))
	}
	return lines
}

func routingKeys(t *testing.T, schema []byte) (lines []string) {
	for _, path := range jsonPaths("key", decoded(t, string(schema))) {
		if parts := strings.Split(path, "."); len(parts) > 2 && parts[len(parts)-2] == "properties" {
			lines = append(lines, strings.NewReplacer(".properties", "", "additionalProperties", "NAME").Replace(path))
		}
	}
	return lines
}

func decoded(t *testing.T, text string) (value any) {
	rig.Must(t, json.Unmarshal([]byte(text), &value))
	return value
}

func jsonPaths(path string, value any) []string {
	paths := []string{path}
	switch v := value.(type) {
	case map[string]any:
		for key, each := range v {
			paths = append(paths, jsonPaths(path+"."+key, each)...)
		}
	case []any:
		for _, each := range v {
			paths = append(paths, jsonPaths(path, each)...)
		}
	}
	return paths
}
