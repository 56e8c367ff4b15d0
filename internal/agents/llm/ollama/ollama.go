// Package ollama calls models through Ollama's own API, which is one POST that is answered in lines of JSON.
package ollama

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"agentbridge/internal/agents/llm"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Provider is Ollama's chat API.
var Provider = llm.Provider{
	Kind: "ollama", URL: address(os.Getenv("OLLAMA_HOST")), KeyVariables: []string{"OLLAMA_API_KEY"}, Keyless: true,
	Takes:  func(file model.File) bool { return llm.IsImage(file) && file.Base64 != "" },
	Stream: stream,
}

const (
	// Ollama answers 503 when its queue is full, and 429 at a rate limit.
	retries   = 2
	firstWait = 500 * time.Millisecond

	longestLine = 64 << 20
)

func stream(ctx context.Context, req llm.Request, emit func(model.ChatEvent)) (model.Usage, error) {
	body := requestBody(req)
	for try := 0; ; try++ {
		resp, err := post(ctx, req, body)
		if err != nil {
			return model.Usage{}, err
		}
		if resp.StatusCode == http.StatusOK {
			usage, err := read(resp.Body, emit)
			_ = resp.Body.Close()
			return usage, err
		}
		_ = resp.Body.Close()
		busy := resp.StatusCode == http.StatusServiceUnavailable || resp.StatusCode == http.StatusTooManyRequests
		if !busy || try == retries {
			return model.Usage{}, errors.New(resp.Status) // the client has kept what the server said
		}
		select {
		case <-time.After(firstWait << try):
		case <-ctx.Done():
			return model.Usage{}, context.Cause(ctx)
		}
	}
}

func post(ctx context.Context, req llm.Request, body []byte) (*http.Response, error) {
	request, err := codec.NewPost(ctx, strings.TrimRight(req.URL, "/")+"/api/chat", [][]byte{body})
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/x-ndjson")
	if req.Key != "" {
		request.Header.Set("Authorization", "Bearer "+req.Key)
	}
	return req.Client.Do(request)
}

func read(body io.Reader, emit func(model.ChatEvent)) (model.Usage, error) {
	var chunk jsonx.Object
	lines := frame.NewLines(body, longestLine)
	for {
		line, err := lines.Next()
		switch {
		case errors.Is(err, io.EOF):
			return model.Usage{}, llm.Stopped("")
		case err != nil:
			return model.Usage{}, err
		case len(bytes.TrimSpace(line)) == 0:
			continue
		case chunk.Parse(line) != nil:
			return model.Usage{}, model.Errorf(model.BadReply, "a line of its reply is not a JSON object")
		case chunk.Value("error") != nil:
			return model.Usage{}, llm.Failed(string(line))
		}
		readMessage(chunk.Object("message"), emit)
		if chunk.Bool("done") {
			return model.Usage{Input: chunk.Int("prompt_eval_count"), Output: chunk.Int("eval_count")}, outcome(chunk.String("done_reason"))
		}
	}
}

func readMessage(message *jsonx.Object, emit func(model.ChatEvent)) {
	emit(model.TextDelta{Text: message.String("thinking"), Reasoning: true})
	emit(model.TextDelta{Text: message.String("content")})
	for _, call := range message.Objects("tool_calls") {
		id, function := call.String("id"), call.Object("function")
		emit(model.ToolStart{Call: model.ToolCallContext{ID: id, Name: function.String("name")}})
		if arguments := function.Value("arguments"); arguments != nil {
			emit(model.ToolInputDelta{ID: id, Text: jsonx.ToText(arguments)})
		}
	}
}

func outcome(reason string) error {
	switch reason {
	case "stop", "":
		return nil
	case "length":
		return llm.Truncated(reason)
	default:
		return llm.Stopped(reason)
	}
}
