package agentbridge_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"agentbridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Each recording is a real framework's reply to "Refund A1.", from the agent of interop/frameworks.
func TestFrameworksAskInTheirOwnWays(t *testing.T) {
	codecs := agentbridge.Codecs()
	for _, path := range codectest.Fixtures(t, "frameworks", "*/*.sse") {
		t.Run(filepath.Base(filepath.Dir(path))+"/"+filepath.Base(path), func(t *testing.T) {
			kind := strings.Split(filepath.Base(path), ".")[1]
			c := codecs[slices.IndexFunc(codecs, func(c codec.Codec) bool { return c.Kind == kind })]
			log, reports := codectest.Read(c, codectest.Load(t, path))
			end := log[len(log)-1].(model.End)
			if text := model.Transcript(log)[0].Text(); text != "One moment. " || len(reports) > 0 || len(end.Asks) != 1 {
				t.Fatalf("the text is %q, with the reports %v and the ending %s", text, reports, codectest.Show(end))
			}
			ask := end.Asks[0]
			if strings.Contains(path, "plain") {
				if ask.Kind != model.Input || !ask.Truthy || ask.Prompt != "Refund A1?" {
					t.Errorf("it asks %s", codectest.Show(ask))
				}
			} else if ask.Kind != model.Approval || ask.Call.Name != "refund" || !jsonx.Equal(ask.Call.Input, []byte(`{"order":"A1"}`)) {
				t.Errorf("it asks %s", codectest.Show(ask))
			}
		})
	}
}
