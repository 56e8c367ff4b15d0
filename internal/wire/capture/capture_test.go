package capture

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"agentbridge/bridge"
	"agentbridge/model"
)

func newRecorder() *Recorder { return New(func(string) Secrets { return Secrets{} }) }

func split(stream string, step int) (frames []string) {
	s := splitter{emit: func(data []byte, _ int) { frames = append(frames, string(data)) }}
	for piece := range slices.Chunk([]byte(stream), step) {
		s.write(piece)
	}
	s.flush()
	return frames
}

const mixed = ": ping\n\nevent: a\r\ndata: 1\r\n\r\ndata: 2\ndata: 3\n\n0:\"v4\"\nd:{}\n{\"last\":1}"

func TestAStreamIsSplitIntoEventsOrLines(t *testing.T) {
	want := []string{"event: a\r\ndata: 1", "data: 2\ndata: 3", `0:"v4"`, "d:{}", `{"last":1}`}
	if got := split(mixed, len(mixed)); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzFramesDoNotDependOnReads(f *testing.F) {
	f.Add(mixed, uint8(0))
	f.Fuzz(func(t *testing.T, stream string, step uint8) {
		if got, want := split(stream, int(step)+1), split(stream, len(stream)+1); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestWhatIsTakenOut(t *testing.T) {
	r, key := newRecorder(), bridge.ThreadKey{}
	r.Began(key, "r", "agui", model.Request{
		Header:     http.Header{"Authorization": {"Bearer long-token"}, "User-Agent": {"some-browser"}},
		Properties: model.JSON(`{"app":{"note":"a \"long\" <note>","pin":42,"plan":"pro"},"a2uiCatalog":"the-catalog"}`),
	})
	for frame, want := range map[string]string{
		`long-token from some-browser`:               `[redacted] from some-browser`,
		`["a \"long\" \u003cnote\u003e"]`:            `["[redacted]"]`,
		`"{\"x\":\"a \\\"long\\\" <note>\"}"`:        `"{\"x\":\"[redacted]\"}"`,
		`{"pin": 42,"plan":"pro","n":42,"is":"pro"}`: `{"pin":"[redacted]","plan":"[redacted]","n":42,"is":"pro"}`,
		`{"apiKey":"k","progressToken":"p"}`:         `{"apiKey":"[redacted]","progressToken":"p"}`,
		`the-catalog`:                                `the-catalog`,
	} {
		r.Sent(key, "r", []byte(frame))
		if frames := r.Runs(key)[0].Frames; frames[len(frames)-1].Data != want {
			t.Errorf("got %s, want %s", frames[len(frames)-1].Data, want)
		}
	}

	r.Began(key, "vast", "agui", model.Request{Properties: model.JSON(`{"a":"` + strings.Repeat("x", maxSecrets+1) + `"}`)})
	r.Sent(key, "vast", []byte("xxxxxxxx"))
	if run := r.Runs(key)[1]; len(run.Frames) > 0 || run.Dropped != 1 {
		t.Errorf("with more secrets than can be remembered, it kept %v", run)
	}
}

func TestBounds(t *testing.T) {
	r, key := newRecorder(), bridge.ThreadKey{ID: "first"}
	for i := range maxRuns + 1 {
		r.Began(key, fmt.Sprint(i), "agui", model.Request{})
	}
	tap := From(r.Calling(t.Context(), key, "1"))
	r.Sent(key, "1", make([]byte, maxRun+1))
	for range 100 {
		tap.Frame(make([]byte, maxFrame+5))
	}
	r.Reported(key, "1", model.Report{Kind: model.Loss, Code: model.NotReplaced})
	runs := r.Runs(key)
	run := runs[0]
	if len(runs) != maxRuns || run.ID != "1" || run.Frames[0].Cut != maxRun+1 || run.Frames[1].Cut != 5 ||
		len(run.Frames) != 66 || run.Dropped != 36 || run.Frames[65].Kind != "loss" {
		t.Errorf("%d runs; the first is %s, with %d frames and %d dropped", len(runs), run.ID, len(run.Frames), run.Dropped)
	}

	others := make([]bridge.ThreadKey, maxAll/maxRun)
	for i := range others {
		others[i].ID = strings.Repeat("x", maxRun+i)
		r.Began(others[i], "r", "agui", model.Request{})
	}
	if tap.Frame([]byte("late")); r.Runs(key) != nil || r.size > maxAll || r.Runs(others[len(others)-1]) == nil {
		t.Errorf("the oldest thread has %d runs, and all have %d bytes", len(r.Runs(key)), r.size)
	}
	for _, other := range others {
		r.Deleted(other)
	}
	if r.size != 0 || r.byUse.Len() != 0 {
		t.Errorf("%d bytes are left", r.size)
	}
}

func TestOffAllocatesNothing(t *testing.T) {
	ctx, data, req, resp := t.Context(), []byte("{}"), new(http.Request), new(http.Response)
	allocations := testing.AllocsPerRun(10, func() {
		tap := From(ctx)
		tap.Frame(data)
		tap.Message(data, "method", data)
		tap.Result(resp, nil)
		tap.Hide(req)
		tap.Body(resp)
	})
	if allocations != 0 || resp.Body != nil {
		t.Errorf("%v allocations, and the body is %T", allocations, resp.Body)
	}
}
