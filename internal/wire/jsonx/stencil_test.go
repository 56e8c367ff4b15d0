package jsonx

import (
	"encoding/json"
	"reflect"
	"testing"
)

const stencilled = `{"id":"a","part":{"text":"one"},"last":false}`

func TestAStencilMatchesOnlyAnotherStringInItsHole(t *testing.T) {
	var s Stencil
	if s.Match([]byte(`"two"`)) != nil {
		t.Error("the zero value matched")
	}
	s.Cut([]byte(stencilled), []byte(`"one"`))
	for message, want := range map[string]string{
		`{"id":"a","part":{"text":"two"},"last":false}`:             `"two"`,
		`{"id":"a","part":{"text":"\"\ud83d"},"last":false}`:        `"\"\ud83d"`,
		`{"id":"b","part":{"text":"two"},"last":false}`:             "",
		`{"id":"a","part":{"text":"two"},"last":true}`:              "",
		`{"id":"a","part":{"text":"two","more":"x"},"last":false}`:  "",
		`{"id":"a","part":{"text":"two\"},"last":false}`:            "",
		`{"id":"a","part":{"text":2},"last":false}`:                 "",
		`{"id":"a","part":{"text":},"last":false}`:                  "",
		`{"id":"a","part":{"text":"two"},"last":false} and the end`: "",
	} {
		if got := s.Match([]byte(message)); string(got) != want {
			t.Errorf("%s has %q in the hole, want %q", message, got, want)
		} else if got != nil && string(s.Fill(got)) != message {
			t.Errorf("filled with %s, the stencil gives %s", got, s.Fill(got))
		}
	}
}

func TestAStencilWhoseHoleIsInDoubtMatchesNothing(t *testing.T) {
	var s Stencil
	s.Cut([]byte(stencilled), []byte(`"one"`))
	s.Cut([]byte(`{"text":"text"}`), []byte(`"text"`))
	for _, message := range []string{`{"data":"text"}`, `{"text":"data"}`, stencilled} {
		if got := s.Match([]byte(message)); got != nil {
			t.Errorf("%s matched with %s", message, got)
		}
	}
}

func FuzzStencil(f *testing.F) {
	f.Add([]byte(`{"id":"a","part":{"text":"t\u0077o"},"last":false}`))
	f.Fuzz(func(t *testing.T, message []byte) {
		var s Stencil
		s.Cut([]byte(stencilled), []byte(`"one"`))
		quoted := s.Match(message)
		if quoted == nil {
			return
		}
		var got, text any
		if json.Unmarshal(message, &got) != nil || json.Unmarshal(quoted, &text) != nil {
			t.Fatalf("%s is not valid", message)
		}
		if want := map[string]any{"id": "a", "part": map[string]any{"text": text}, "last": false}; !reflect.DeepEqual(got, want) {
			t.Fatalf("%s is %v", message, got)
		}
	})
}
