package agentui

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"agentbridge/codecs/a2ui"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

func TestATurnAndAnAction(t *testing.T) {
	replies := [][]string{{
		`{"op":"ui.append","node":{"key":"a","type":"stat","props":{"n":1,"unit":"kg"}}}`,
		`{"op":"ui.append","index":0,"node":{"key":"ok-1","type":"confirm","props":{"label":"Ship"}}}`,
		`{"op":"ui.toast","level":"info","message":"Saved"}`,
	}, {`{"op":"ui.replace","key":"a","props":{"n":2}}`, `{"op":"ui.remove","key":"ok-1"}`, `{"op":"ui.navigate","href":"/orders"}`}}
	actions, mux := make(chan string, 2), http.NewServeMux()
	turns := make(chan []string, 1)
	mux.HandleFunc("POST /session", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"sessionId":"s"}`) })
	mux.HandleFunc("POST /s/action", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		actions <- string(body)
	})
	mux.HandleFunc("GET /s/stream", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "data: %s\n\n", strings.Join(<-turns, "\n\ndata: "))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	backend := httptest.NewServer(mux)
	defer backend.Close()
	agent, _ := Codec.Dial(codec.Target{Address: backend.URL, EventSize: 1 << 20, Settings: config.Agent{
		QuietTime: config.Duration(200 * time.Millisecond),
		Components: map[string]config.Schema{"confirm": {
			"component": "Button", "child": config.Schema{"component": "Text", "text": "$label"}, "action": object{"event": object{"name": "ship"}},
		}},
	}})

	var call model.Call
	ctx, frames := codectest.Capture(t)
	for i, tc := range []struct {
		part               model.Part
		action, shown, own string
	}{
		{model.Text{Text: "Hi"}, `"type":"action.submit","name":"chat.send","payload":{"message":"Hi"}`, "\\[Ship\\]\n\nstat\n\nn: 1\n\nunit: kg", "agentui.toast"},
		{
			model.Data{Name: model.UIData, Value: model.JSON(`[{"action":{"name":"ship","sourceComponentId":"n6f6b2d31","context":{"approved":true,"id":7}}}]`)},
			`"type":"action.approve","name":"ship","payload":{"id":7},"approved":true,"uiKey":"ok-1"`, "stat\n\nn: 2\n\nunit: kg", "agentui.navigate",
		},
	} {
		turns <- replies[i]
		call.New = []model.Message{{Parts: []model.Part{tc.part}}}
		var events []model.ChatEvent
		for event, err := range agent.Run(ctx, call) {
			if err != nil {
				t.Fatal(err)
			}
			if at, ok := event.(model.Checkpoint); ok {
				call.Checkpoint = at.Value
			}
			events = append(events, event)
		}
		parts := model.Transcript(codectest.Log(events...))[0].Parts
		if got := a2ui.Markdown(parts[0].(model.Surface)); got != tc.shown || parts[1].(model.Data).Name != tc.own {
			t.Errorf("turn %d shows %q and %s", i, got, codectest.Show(parts[1]))
		}
		if !strings.Contains(frames(), replies[i][2]) {
			t.Errorf("turn %d: captured %s", i, frames())
		}
		if got := <-actions; !strings.Contains(got, tc.action) {
			t.Errorf("turn %d sent %s", i, got)
		}
	}
}
