package a2a

import (
	"bytes"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/google/go-cmp/cmp"
)

func TestAChunkIsReadAsAnyOtherEventIs(t *testing.T) {
	reader := newChunkReader()
	for result, isChunk := range map[string]bool{
		chunk("a", says("one"), appended):                               true,
		chunk("b", `{"text":"two\n\ud83d\ude42"}`, `,"lastChunk":true`): true,
		chunk("", says(""), `,"append":false`):                          true,
		`{"kind": "artifact-update", "taskId": "u", "artifact": {"artifactId": "a", "name": "reply", "parts": [ {"kind": "text", "text": "old"} ]}}`: true,

		chunk("a", says("one")+","+says("two"), appended):                       false,
		chunk("a", "", appended):                                                false,
		chunk("a", `{"text":"x","metadata":{"adk_thought":true}}`, ""):          false,
		chunk("a", `{"data":{"text":"x"}}`, ""):                                 false,
		chunk("a", says("x"), `,"metadata":{"n":1}`):                            false,
		chunk("a", says("x"), `,"append":"true"`):                               false,
		chunk(`a","description":"d`, says("x"), ""):                             false,
		`{"artifactUpdate":{"taskId":7,"artifact":{"parts":[{"text":"x"}]}}}`:   false,
		`{"artifactUpdate":{"artifact":{"parts":{"text":"x"}}}}`:                false,
		`{"statusUpdate":{"artifact":{"parts":[{"text":"x"}]}}}`:                false,
		chunk("a", `{"text":"half \ud83d"}`, ""):                                false,
		`{"artifactUpdate":{"taskId":"t"},"artifact":{"parts":[{"text":"x"}]}}`: false,
	} {
		if got := checkChunk(t, reader, []byte(`{"jsonrpc":"2.0","id":1,"result":`+result+`}`)); got != isChunk {
			t.Errorf("%s counts as a chunk: %t", result, got)
		}
	}
	for _, text := range []string{"bare", "again", "text", "a", ""} {
		if !checkChunk(t, reader, []byte(chunk("a", says(text), appended))) {
			t.Errorf("a chunk of %q with no envelope was passed over", text)
		}
	}
	if checkChunk(t, reader, []byte(`{"error":{"code":1},"result":`+chunk("a", says("x"), "")+`}`)) {
		t.Error("an error was read as a chunk")
	}
}

// checkChunk reports whether the reader takes a response, and fails if it reads it differently.
func checkChunk(t *testing.T, reader *chunkReader, response []byte) bool {
	t.Helper()
	got := reader.read(response)
	if got == nil {
		return false
	}
	result, failure := readResponse(response)
	if failure != nil {
		t.Fatalf("%s: %v", response, failure)
	}
	want, err := readEvent(result)
	must(t, err)
	if diff := cmp.Diff(want, a2a.Event(got)); diff != "" {
		t.Errorf("%s:\n%s", response, diff)
	}
	return true
}

func FuzzChunk(f *testing.F) {
	update := chunk("a", says("one"), appended)
	f.Add([]byte(update))
	f.Add([]byte(`{"id":1,"result":` + update + `,"result":{}}`))
	f.Add([]byte(`{"result":{"kind":"artifact-update","taskId":"t","artifact":{"artifactId":"a","parts":[{"kind":"text","text":"x"}]}}}`))
	f.Fuzz(func(t *testing.T, response []byte) {
		reader := newChunkReader()
		for _, next := range [][]byte{[]byte(update), response, bytes.Replace(response, []byte(`"x"`), []byte(`"y"`), 1), []byte(update)} {
			checkChunk(t, reader, next)
		}
	})
}
