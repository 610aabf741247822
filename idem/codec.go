package idem

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"unicode/utf8"
)

// A Codec turns the results of [Do] into bytes and back. For work that returns a T, both
// methods get a *T. Every release of a program must decode what its predecessor stored.
type Codec interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}

// jsonCodec is encoding/json, less some ways in which that silently gives back another value.
type jsonCodec struct{}

func (jsonCodec) Marshal(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	return data, checkLossless(reflect.ValueOf(v), 0)
}

func (jsonCodec) Unmarshal(data []byte, v any) error {
	if err := json.Unmarshal(data, v); err != nil || !hasLongNumber(data) {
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

// hasLongNumber reports whether data may hold a number with more digits than a float64 keeps.
func hasLongNumber(data []byte) bool {
	digits := 0
	for _, c := range data {
		if c-'0' < 10 {
			digits++
		} else if c != '.' {
			digits = 0
		}
		if digits > 15 {
			return true
		}
	}
	return false
}

// checkLossless refuses a value with text that JSON would alter, or with a struct that it would
// write as {} although it holds something. Two such values could pass for each other.
func checkLossless(v reflect.Value, depth int) error {
	const maxDepth = 1000 // a field that JSON skips may lead in a circle
	if depth++; depth > maxDepth || isScalar(v.Kind()) || v.Kind() == reflect.String && utf8.ValidString(v.String()) {
		return nil
	}
	s := shapeOf(v.Type())
	if s.marshals || s.marshalsByPointer && v.CanAddr() {
		return nil
	}
	var err error
	switch v.Kind() {
	case reflect.String:
		return errors.New("it has text that is not UTF-8, which JSON would alter")
	case reflect.Pointer, reflect.Interface:
		return checkLossless(v.Elem(), depth)
	case reflect.Slice, reflect.Array:
		for i := 0; err == nil && i < v.Len() && !isScalar(v.Type().Elem().Kind()); i++ {
			err = checkLossless(v.Index(i), depth)
		}
	case reflect.Map:
		for it := v.MapRange(); err == nil && it.Next(); {
			err = cmp.Or(checkLossless(it.Key(), depth), checkLossless(it.Value(), depth))
		}
	case reflect.Struct:
		if !s.exports && !v.IsZero() {
			return fmt.Errorf("%v has no exported fields, so JSON would lose its value", v.Type())
		}
		for _, index := range s.fields {
			if field, nilParent := v.FieldByIndexErr(index); nilParent == nil && err == nil {
				err = checkLossless(field, depth)
			}
		}
	}
	return err
}

func isScalar(k reflect.Kind) bool { return k <= reflect.Complex128 }

// A shape is how JSON treats a type.
type shape struct {
	marshals, marshalsByPointer bool    // it has a method for that
	exports                     bool    // it is a struct with an exported field
	fields                      [][]int // those of them that JSON writes
}

var shapes sync.Map // reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	if known, ok := shapes.Load(t); ok {
		return known.(*shape)
	}
	marshals := func(t reflect.Type) bool {
		return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
	}
	s := &shape{marshals: marshals(t), marshalsByPointer: marshals(reflect.PointerTo(t))}
	if t.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(t) {
			if field.IsExported() && !embedsStruct(field) {
				if s.exports = true; field.Tag.Get("json") != "-" {
					s.fields = append(s.fields, field.Index)
				}
			}
		}
	}
	shapes.Store(t, s)
	return s
}

// embedsStruct reports whether JSON puts field's own fields in its place.
func embedsStruct(field reflect.StructField) bool {
	t := field.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return field.Anonymous && t.Kind() == reflect.Struct
}
