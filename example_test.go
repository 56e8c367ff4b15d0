package agentbridge_test

import (
	"context"
	"fmt"
	"io"
	"iter"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"agentbridge"
	"agentbridge/model"
)

type shouter struct{}

func (shouter) Describe(context.Context) (model.Description, error) {
	return model.Description{Description: "Says it louder."}, nil
}

func (shouter) Run(_ context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		for _, message := range call.New {
			if !yield(model.TextDelta{Text: strings.ToUpper(message.Text())}, nil) {
				return
			}
		}
		yield(model.End{Outcome: model.Finished}, nil)
	}
}

// A Go agent is published over every protocol, and called here over one.
func Example() {
	handler, err := agentbridge.New(agentbridge.Options{Agents: map[string]model.Agent{"shouter": shouter{}}})
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(handler)

	resp, err := http.Post(server.URL+"/agents/shouter/aisdk", "application/json",
		strings.NewReader(`{"id":"chat","messages":[{"id":"1","role":"user","parts":[{"type":"text","text":"hello"}]}]}`))
	if err != nil {
		log.Fatal(err)
	}
	reply, _ := io.ReadAll(resp.Body)
	for line := range strings.Lines(string(reply)) {
		if strings.Contains(line, "text-delta") {
			fmt.Print(line)
		}
	}
	_ = resp.Body.Close()
	_ = handler.Shutdown(context.Background())
	server.Close()
	// Output: data: {"type":"text-delta","id":"text","delta":"HELLO"}
}
