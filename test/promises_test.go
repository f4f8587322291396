package test

import (
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/internal/rig"
)

func TestWhatEachReleasePromisedIsStillThere(t *testing.T) {
	t.Parallel()
	gateway, _ := gatewayTo(t, 1, &rig.Routes{Channel: "watch_remote: true"})
	connect(t, gateway).output("RQ").put("one")
	rig.Await(t, "the far end to be seen", func() bool { return gateway.Display().Queues[0].Routes[0].FarEnd != nil })
	schema, err := os.ReadFile("../conf/schema.json")
	rig.Must(t, err)
	present := slices.Concat(exportedNames(t), commandsAndFlags(gateway), metricsAndLabels(gateway), routingKeys(t, schema),
		jsonPaths("json disp", decoded(t, gateway.Run("disp", "--json"))), jsonPaths("json explain", decoded(t, gateway.Run("explain", "RQ", "--json"))))
	slices.Sort(present)
	if present = slices.Compact(present); *release != "" {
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

// exportedNames gives the types of all that the public packages export, but for the names of parameters.
func exportedNames(t *testing.T) (lines []string) {
	out, err := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "../gateway").Output()
	rig.Must(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	parameterName := regexp.MustCompile(`([(]|, )\w+ `)
	add := func(owner string, o types.Object) {
		if o.Exported() {
			lines = append(lines, fmt.Sprintf("go %s.%s %s", owner, o.Name(), parameterName.ReplaceAllString(types.TypeString(types.Unalias(o.Type()), (*types.Package).Name), "$1")))
		}
	}
	for _, name := range []string{"compress", "conf", "gateway", "routing", "xmitq"} {
		pkg, err := compiled.Import("github.com/zmqdr/zmqdr/" + name)
		rig.Must(t, err)
		for _, each := range pkg.Scope().Names() {
			o := pkg.Scope().Lookup(each)
			add(name, o)
			if _, isType := o.(*types.TypeName); !isType || !o.Exported() {
				continue
			}
			for method := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
				add(name+"."+each, method.Obj())
			}
			if fields, is := o.Type().Underlying().(*types.Struct); is {
				for field := range fields.Fields() {
					add(name+"."+each, field)
				}
			}
		}
	}
	return lines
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
