package a2a

import (
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/google/go-cmp/cmp"
)

func TestAChunkIsReadAsAnyOtherEventIs(t *testing.T) {
	var reader chunkReader
	for result, isChunk := range map[string]bool{
		chunk("a", says("one"), appended):                         true,
		chunk("b", `{"text":"two\n\ud83d"}`, `,"lastChunk":true`): true,
		chunk("", says(""), `,"append":false`):                    true,
		`{"kind": "artifact-update", "taskId": "u", "artifact": {"artifactId": "a", "name": "reply", "parts": [ {"kind": "text", "text": "old"} ]}}`: true,

		chunk("a", says("one")+","+says("two"), appended):                     false,
		chunk("a", "", appended):                                              false,
		chunk("a", `{"text":"x","metadata":{"adk_thought":true}}`, ""):        false,
		chunk("a", `{"data":{"text":"x"}}`, ""):                               false,
		chunk("a", says("x"), `,"metadata":{"n":1}`):                          false,
		chunk("a", says("x"), `,"append":"true"`):                             false,
		chunk(`a","description":"d`, says("x"), ""):                           false,
		`{"artifactUpdate":{"taskId":7,"artifact":{"parts":[{"text":"x"}]}}}`: false,
		`{"artifactUpdate":{"artifact":{"parts":{"text":"x"}}}}`:              false,
		`{"statusUpdate":{"artifact":{"parts":[{"text":"x"}]}}}`:              false,
	} {
		got := reader.read([]byte(result))
		if (got != nil) != isChunk {
			t.Errorf("%s was read as %v", result, got)
		} else if isChunk {
			want, err := readEvent([]byte(result))
			must(t, err)
			if diff := cmp.Diff(want, a2a.Event(got)); diff != "" {
				t.Errorf("%s:\n%s", result, diff)
			}
		}
	}
}
