package idem

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"sync"
)

// A Codec turns the results of [Do] into bytes and back. For work that returns a T, both
// methods get a *T. Every release of a program must decode what its predecessor stored.
type Codec interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}

// jsonCodec is encoding/json, less two ways in which that silently gives back another value.
type jsonCodec struct{}

func (jsonCodec) Marshal(v any) ([]byte, error) {
	if opaque := shapeOf(reflect.TypeOf(v)).opaque; opaque != nil {
		return nil, fmt.Errorf("%v has no exported fields, so JSON would lose its value", opaque)
	}
	return json.Marshal(v)
}

func (jsonCodec) Unmarshal(data []byte, v any) error {
	if err := json.Unmarshal(data, v); err != nil || !shapeOf(reflect.TypeOf(v)).dynamic {
		return err
	}
	// A number in an interface became a float64. If that cost digits, keep them as json.Number.
	if again, err := json.Marshal(v); err == nil && bytes.Equal(again, data) {
		return nil
	}
	reflect.ValueOf(v).Elem().SetZero()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(v)
}

// A shape is what JSON can lose of a type.
type shape struct {
	opaque  reflect.Type // a struct in it that has fields, but encodes as {}
	dynamic bool         // it holds an interface
}

var shapes sync.Map // reflect.Type to shape

func shapeOf(t reflect.Type) shape {
	if known, ok := shapes.Load(t); ok {
		return known.(shape)
	}
	var s shape
	s.walk(t, map[reflect.Type]bool{})
	shapes.Store(t, s)
	return s
}

func (s *shape) walk(t reflect.Type, visited map[reflect.Type]bool) {
	ptr := reflect.PointerTo(t)
	if visited[t] || ptr.Implements(reflect.TypeFor[json.Marshaler]()) || ptr.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return
	}
	visited[t] = true
	switch t.Kind() {
	case reflect.Interface:
		s.dynamic = true
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		s.walk(t.Elem(), visited)
	case reflect.Struct:
		exported := t.Size() == 0
		for _, field := range reflect.VisibleFields(t) {
			if field.IsExported() && !embedsStruct(field) {
				if exported = true; field.Tag.Get("json") != "-" {
					s.walk(field.Type, visited)
				}
			}
		}
		if !exported {
			s.opaque = t
		}
	}
}

// embedsStruct reports whether JSON puts field's own fields in its place.
func embedsStruct(field reflect.StructField) bool {
	t := field.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return field.Anonymous && t.Kind() == reflect.Struct
}
