package bridge

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"agentbridge/model"
)

// unlogged are the events that the normalizer or the core takes out of a stream.
var unlogged = []string{"TextReplace", "Asked", "Withdrawn", "Checkpoint", "Report"}

func TestEveryEventAndPartHasAStoredForm(t *testing.T) {
	paths, _ := filepath.Glob("../model/*.go")
	found := 0
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			method, ok := decl.(*ast.FuncDecl)
			if !ok || method.Recv == nil || method.Name.Name != "chatEvent" && method.Name.Name != "part" {
				continue
			}
			found++
			if name := fmt.Sprint(method.Recv.List[0].Type); storedTypes[name] == nil && !slices.Contains(unlogged, name) {
				t.Errorf("model.%s is missing from storedTypes", name)
			}
		}
	}
	if found < len(storedTypes) {
		t.Errorf("only %d types were found in the model's source", found)
	}
}

// fill gives every field below v a value that is not zero.
func fill(v reflect.Value) {
	switch target := v.Addr().Interface().(type) {
	case *model.JSON:
		*target = model.JSON(`{"a":[1]}`)
		return
	case *time.Time:
		*target = time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)
		return
	case *[]model.Part:
		for _, name := range slices.Sorted(maps.Keys(storedTypes)) {
			if storedTypes[name].Implements(reflect.TypeFor[model.Part]()) {
				*target = append(*target, filled(storedTypes[name]).(model.Part))
			}
		}
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString("é\"\n")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(1<<53 + 1)
	case reflect.Uint64:
		v.SetUint(1<<63 + 1)
	case reflect.Float64:
		v.SetFloat(0.1)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(field) // which panics at a field that is not exported, and so not stored
		}
	default:
		panic("a stored field has the type " + v.Type().String())
	}
}

func filled(t reflect.Type) any {
	v := reflect.New(t).Elem()
	fill(v)
	return v.Interface()
}

func TestEveryFieldIsReadBack(t *testing.T) {
	for name, stored := range storedTypes {
		event, isEvent := filled(stored).(model.ChatEvent)
		if !isEvent {
			continue // a part, which RunStart holds
		}
		large := model.File{Base64: strings.Repeat("AAAA", largeFile)}
		for _, events := range [][]model.ChatEvent{{event}, {event, large}} {
			log := newStoredLog(t)
			log.add(events...)
			if diff := cmp.Diff(events, log.read(loading{})); diff != "" {
				t.Errorf("%s:\n%s", name, diff)
			}
		}
	}
	for _, head := range headTypes {
		want, got := filled(head), reflect.New(head)
		err := decode(encode(want), got.Interface())
		if diff := cmp.Diff(want, got.Elem().Interface()); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", head, err, diff)
		}
	}
}

var headTypes = []reflect.Type{reflect.TypeFor[threadHead](), reflect.TypeFor[turnHead]()}

// storedNames adds TYPE.KEY for each field below a type.
func storedNames(t reflect.Type, names map[string]bool) {
	switch {
	case t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice:
		storedNames(t.Elem(), names)
	case t.Kind() == reflect.Struct && t != reflect.TypeFor[time.Time]():
		for field := range t.Fields() {
			key := field.Name
			if tag := field.Tag.Get("json"); tag != "" {
				key = tag
			}
			names[t.Name()+"."+key] = true
			storedNames(field.Type, names)
		}
	}
}

// A field that is renamed reads back well, and loses all that a release stored in it.
func TestReleasedFieldsKeepTheirNames(t *testing.T) {
	names := map[string]bool{}
	for _, stored := range append(slices.Collect(maps.Values(storedTypes)), headTypes...) {
		storedNames(stored, names)
	}
	released, err := os.ReadFile("testdata/released-fields.txt")
	if err != nil || len(released) == 0 {
		t.Fatal("there are no released fields: ", err)
	}
	for name := range strings.FieldsSeq(string(released)) {
		if !names[name] {
			t.Errorf("%s is in released stores, and can no longer be read", name)
		}
	}
}
