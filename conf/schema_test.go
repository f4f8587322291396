package conf

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/zmqdr/zmqdr/conf/internal/strict"
)

var update = flag.Bool("update", false, "rewrite schema.json and docs/routing-file.md from the struct tags")

type object = map[string]any

// schemaOf describes the usual spelling of a file. The loader forgives more.
func schemaOf(t reflect.Type, tag reflect.StructTag) object {
	name := object{"type": "string"}
	if limit := tag.Get("name"); limit == "remote" { // MQ's rules or Kafka's, as the channel's driver says
		name["pattern"] = "^([A-Za-z0-9./_%]{1,48}|[A-Za-z0-9._-]{1,249})$"
	} else if limit != "" {
		name["pattern"] = "^[A-Za-z0-9./_%]{1," + limit + "}$"
	}
	switch _, isList := tag.Lookup("list"); {
	case isList:
		return schemaOf(reflect.SliceOf(t), "")
	case t.Kind() == reflect.Pointer:
		return schemaOf(t.Elem(), tag)
	case t.Kind() == reflect.Struct:
		for _, f := range strict.Fields(t) {
			if _, alone := f.Tag.Lookup("alone"); alone {
				return object{"anyOf": []any{schemaOfStruct(t), schemaOf(f.Type, f.Tag)}}
			}
		}
		return schemaOfStruct(t)
	case t.Kind() == reflect.Map:
		return object{"type": []string{"object", "null"}, "propertyNames": name, "additionalProperties": schemaOf(t.Elem(), "")}
	case t.Kind() == reflect.Slice:
		item := schemaOf(t.Elem(), "")
		return object{"anyOf": []any{object{"type": "array", "items": item}, item}}
	case t == reflect.TypeFor[time.Duration]():
		return object{"type": "string", "pattern": `^([0-9.]+(ms|s|m|h))+$`}
	case t.Kind() == reflect.Bool:
		return object{"enum": []any{true, false, "enabled", "disabled"}}
	case t.Kind() == reflect.Int:
		least, most := strict.Range(tag)
		if tag.Get("unit") != "" {
			return object{"type": []string{"integer", "string"}, "minimum": least, "maximum": most, "pattern": "^[0-9]+ ?[KM]iB$"}
		}
		return object{"type": "integer", "minimum": least, "maximum": most}
	case tag.Get("oneof") != "":
		return object{"enum": strings.Fields(tag.Get("oneof"))}
	}
	return name
}

func schemaOfStruct(t reflect.Type) object {
	properties, required := object{}, []string{}
	for _, f := range strict.Fields(t) {
		property := schemaOf(f.Type, f.Tag)
		property["description"] = f.Tag.Get("doc")
		if f.Tag.Get("default") != "" {
			property["description"] = fmt.Sprintf("%s The default is %s.", f.Tag.Get("doc"), f.Tag.Get("default"))
		}
		properties[f.Tag.Get("key")] = property
		if f.Tag.Get("required") != "" {
			required = append(required, f.Tag.Get("key"))
		}
	}
	if len(required) > 0 {
		return object{"type": "object", "properties": properties, "additionalProperties": false, "required": required}
	}
	return object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
}

// reference writes a table for a section, and then for each section within it.
func reference(out *bytes.Buffer, title string, t reflect.Type) {
	fmt.Fprintf(out, "\n### %s\n\n| Key | Values | Default | Meaning |\n|---|---|---|---|\n", cmp.Or(title, "Top level"))
	var within []func()
	for _, f := range strict.Fields(t) {
		inner, path, fallback := f.Type, strings.TrimPrefix(title+"."+f.Tag.Get("key"), "."), f.Tag.Get("default")
		for ; inner.Kind() == reflect.Map || inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice; inner = inner.Elem() {
			path += map[reflect.Kind]string{reflect.Map: ".NAME", reflect.Slice: "[]"}[inner.Kind()]
		}
		if f.Tag.Get("required") != "" {
			fallback = "required"
		} else if n, _ := strconv.Atoi(fallback); f.Tag.Get("unit") != "" && n > 0 {
			fallback = fmt.Sprint(n>>20, "MiB")
		}
		fmt.Fprintf(out, "| `%s` | %s | %s | %s |\n", f.Tag.Get("key"), valuesOf(f, inner), fallback, strings.ReplaceAll(f.Tag.Get("doc"), "*", `\*`))
		if inner.Kind() == reflect.Struct {
			within = append(within, func() { reference(out, path, inner) })
		}
	}
	for _, write := range within {
		write()
	}
}

func valuesOf(f reflect.StructField, inner reflect.Type) string {
	_, isPath := f.Tag.Lookup("path")
	_, isList := f.Tag.Lookup("list")
	least, most := strict.Range(f.Tag)
	switch {
	case inner.Kind() == reflect.Struct:
		return "section"
	case f.Type.Kind() == reflect.Slice || isList:
		return "list"
	case inner == reflect.TypeFor[time.Duration]():
		return "time"
	case inner.Kind() == reflect.Bool:
		return "switch"
	case f.Tag.Get("unit") != "":
		return fmt.Sprintf("size, to %dMiB", most>>20)
	case inner.Kind() == reflect.Int:
		return fmt.Sprintf("%d to %d", least, most)
	case isPath:
		return "path"
	case f.Tag.Get("name") != "":
		return "name"
	}
	return cmp.Or(strings.ReplaceAll(f.Tag.Get("oneof"), " ", ", "), "text")
}

func inStep(t *testing.T, path string, want []byte) {
	t.Helper()
	if *update {
		must(t, os.WriteFile(path, want, 0o600))
	}
	if got, _ := os.ReadFile(path); !bytes.Equal(got, want) {
		t.Errorf("%s is behind the loader; run go test ./conf -update", path)
	}
}

func TestSchemaAndReferenceFollowTheLoader(t *testing.T) {
	schema := schemaOf(reflect.TypeFor[File](), "")
	schema["$schema"], schema["title"] = "https://json-schema.org/draft/2020-12/schema", "zmqdr routing file"
	content, err := json.MarshalIndent(schema, "", "  ")
	must(t, err)
	inStep(t, "schema.json", append(content, '\n'))

	const page, marker = "../docs/routing-file.md", "<!-- The rest is written by: go test ./conf -update -->\n"
	text, err := os.ReadFile(page)
	must(t, err)
	prose, _, _ := bytes.Cut(text, []byte(marker))
	out := bytes.NewBuffer(append(prose, marker...))
	reference(out, "", reflect.TypeFor[File]())
	inStep(t, page, out.Bytes())
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile("schema.json")
	must(t, err)
	files := map[string]bool{
		sample: true, "local_queues: {Q: {max_depth: 0}}": false, "local_queues: {Q: {depth: 1}}": false,
		"local_queues: {A-B: }": false, "xmitqs: {X: {}}": false, "local_queues: {Q: {put: maybe}}": false,
	}
	examples, _ := filepath.Glob("examples/*.yaml")
	for _, path := range examples {
		content, err := os.ReadFile(path)
		must(t, err)
		files[string(content)] = true
	}
	for text, valid := range files {
		var value any
		must(t, yaml.Unmarshal([]byte(text), &value))
		_, byLoader := Parse("f", []byte(text))
		if bySchema := schema.Validate(value); (bySchema == nil) != valid || (byLoader == nil) != valid {
			t.Errorf("%s\nschema: %v\nloader: %v", text, bySchema, byLoader)
		}
	}
}
