// Package codectest holds the checks that every codec gets: golden files over
// recordings, fuzzing, and a property test of encoding and decoding.
package codectest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"agentbridge/internal/codec"
	"agentbridge/model"
)

const frameLimit = 1 << 24

// Read decodes and normalizes a reply, and returns its log and its reports.
func Read(c codec.Codec, reply []byte) (log []model.ChatEvent, reports []model.Report) {
	codec.Normalize(c.Kind, c.Read(bytes.NewReader(reply), frameLimit), func(event model.ChatEvent) {
		if report, ok := event.(model.Report); ok {
			reports = append(reports, report)
		} else {
			log = append(log, event)
		}
	})
	return log, reports
}

// Write encodes a log with one of a codec's writers, and returns the losses too.
func Write(c codec.Codec, writer string, log []model.ChatEvent) (reply []byte, losses []model.Report) {
	encoder := c.Writers[writer](func(report model.Report) { losses = append(losses, report) })
	for _, event := range log {
		reply = encoder.Encode(reply, event)
	}
	return reply, losses
}

// Log normalizes events as the first run of an agent with no protocol. Further
// runs begin with a RunStart among the events.
func Log(events ...model.ChatEvent) (log []model.ChatEvent) {
	codec.Normalize("", func(yield func(model.ChatEvent, error) bool) {
		for _, event := range events {
			if !yield(event, nil) {
				return
			}
		}
	}, func(event model.ChatEvent) {
		if _, ok := event.(model.Report); !ok {
			log = append(log, event)
		}
	})
	return log
}

// Fixtures returns the files that match a pattern below fixtures/KIND, and fails if there are none.
func Fixtures(t testing.TB, kind, pattern string) []string {
	t.Helper()
	_, self, _, _ := runtime.Caller(0)
	paths, err := filepath.Glob(filepath.Join(filepath.Dir(self), "..", "..", "..", "fixtures", kind, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no fixtures/%s/%s: %v", kind, pattern, err)
	}
	return paths
}

// Load returns a file's bytes.
func Load(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Golden compares got with the file beside a fixture, which make goldens rewrites.
func Golden(t *testing.T, fixture, got string) {
	t.Helper()
	path := strings.TrimSuffix(fixture, filepath.Ext(fixture)) + ".golden"
	if os.Getenv("UPDATE_GOLDENS") != "" {
		if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(string(Load(t, path)), got); diff != "" {
		t.Errorf("%s differs; if that is right, run make goldens (-want +got):\n%s", path, diff)
	}
}

// Replies checks the recorded replies that match a pattern: what each decodes to,
// with its reports, and what the codec's own writer, if one is named, makes of that.
func Replies(t *testing.T, c codec.Codec, pattern, writer string) {
	for _, path := range Fixtures(t, c.Kind, pattern) {
		t.Run(filepath.Base(filepath.Dir(path))+"/"+filepath.Base(path), func(t *testing.T) {
			log, reports := Read(c, Load(t, path))
			var b strings.Builder
			var written []byte
			if writer != "" {
				var losses []model.Report
				written, losses = Write(c, writer, log)
				written, reports = append([]byte("\n-- as "+writer+" --\n"), written...), append(reports, losses...)
			}
			for _, event := range log[1:] {
				fmt.Fprintln(&b, Show(event))
			}
			for _, report := range reports {
				fmt.Fprintln(&b, report)
			}
			Golden(t, path, b.String()+string(written))
		})
	}
}

// Fuzz feeds a codec mutations of its recordings. Whatever it reads must end
// exactly once, and must be readable again when each of its writers has written it.
func Fuzz(f *testing.F, c codec.Codec, patterns ...string) {
	for _, pattern := range patterns {
		for _, path := range Fixtures(f, c.Kind, pattern) {
			f.Add(Load(f, path))
		}
	}
	f.Fuzz(func(t *testing.T, reply []byte) {
		log, _ := Read(c, reply)
		for i, event := range log {
			if _, isEnd := event.(model.End); isEnd != (i == len(log)-1) {
				t.Fatalf("event %d of %d is %s", i, len(log), Show(event))
			}
		}
		want := log[len(log)-1].(model.End).Outcome == model.Failed
		for writer := range c.Writers {
			written, _ := Write(c, writer, log)
			again, _ := Read(c, written)
			if end := again[len(again)-1].(model.End); (end.Outcome == model.Failed) != want && end.Err != nil && end.Err.Kind == model.BadReply {
				t.Fatalf("%s wrote what it cannot read: %v\n%s", writer, end.Err, written)
			}
		}
	})
}

// Show writes any value of the model on one line, without its zero fields.
func Show(value any) string { return show(reflect.ValueOf(value), true) }

func show(v reflect.Value, named bool) string {
	if !v.IsValid() {
		return "nil"
	}
	switch value := v.Interface().(type) {
	case model.JSON:
		var compact bytes.Buffer
		if json.Compact(&compact, value) != nil {
			return fmt.Sprintf("invalid(%q)", value)
		}
		return compact.String()
	case interface{ Unix() int64 }:
		return fmt.Sprint(value)
	}
	var items []string
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return show(v.Elem(), named || v.Kind() == reflect.Interface)
	case reflect.Slice:
		for i := range v.Len() {
			items = append(items, show(v.Index(i), false))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && !value.IsZero() && value.Kind() != reflect.Func {
				items = append(items, field.Name+": "+show(value, false))
			}
		}
		if named {
			return v.Type().Name() + "{" + strings.Join(items, ", ") + "}"
		}
		return "{" + strings.Join(items, ", ") + "}"
	case reflect.String:
		return fmt.Sprintf("%q", v.String())
	default:
		return fmt.Sprint(v.Interface())
	}
}
