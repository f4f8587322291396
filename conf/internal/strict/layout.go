package strict

import (
	"reflect"
	"slices"

	"go.yaml.in/yaml/v4"
)

// Fields lists a struct's keyed fields, those of embedded structs included.
func Fields(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Tag.Get("key") == "" })
}

// layout is what a struct's tags say. They are read once, since a file may hold many thousands of one struct.
type layout struct {
	fields []keyedField
	keys   []string
	byKey  map[string]int // by folded key
	alone  string         // the key whose value may be written in place of the whole struct, if any
}

type keyedField struct {
	reflect.StructField
	required string
	fallback reflect.Value // its default, if it has one
}

func (d *Decoder) layoutOf(t reflect.Type) *layout {
	if d.layouts[t] != nil {
		return d.layouts[t]
	}
	l := &layout{byKey: map[string]int{}}
	for i, f := range Fields(t) {
		key := f.Tag.Get("key")
		field := keyedField{StructField: f, required: f.Tag.Get("required")}
		if text, has := f.Tag.Lookup("default"); has {
			field.fallback = reflect.New(f.Type).Elem()
			d.decode("the default of "+key, &yaml.Node{Kind: yaml.ScalarNode, Value: text}, field.fallback, f.Tag)
		}
		if _, has := f.Tag.Lookup("alone"); has {
			l.alone = key
		}
		l.fields = append(l.fields, field)
		l.keys = append(l.keys, key)
		l.byKey[fold(key)] = i
	}
	d.layouts[t] = l
	return l
}

// newFallback returns the default. A list is copied, so that no two structs share one.
func (f *keyedField) newFallback() reflect.Value {
	if f.Type.Kind() == reflect.Slice {
		return reflect.AppendSlice(reflect.MakeSlice(f.Type, 0, f.fallback.Len()), f.fallback)
	}
	return f.fallback
}
