package mcp

import (
	"bytes"
	"net/http"
	"strings"

	"agentbridge/internal/wire/jsonx"
)

// acceptsOnlyJSON reports whether a host that posts has left streams out of Accept. The
// specification has it name both types, but some name only the one that they can read.
func acceptsOnlyJSON(r *http.Request) bool {
	accept := strings.ToLower(strings.Join(r.Header.Values("Accept"), ","))
	streams := strings.Contains(accept, "text/event-stream") || strings.Contains(accept, "text/*")
	return r.Method == http.MethodPost && !streams && !strings.Contains(accept, "*/*")
}

// A jsonReply turns the SDK's event stream into the one response that ends it. The SDK
// can answer in JSON itself, but only for all of a handler's sessions.
type jsonReply struct {
	http.ResponseWriter
	status   int
	line     []byte
	response []byte
}

func (j *jsonReply) isStream() bool {
	return strings.HasPrefix(j.Header().Get("Content-Type"), "text/event-stream")
}

func (j *jsonReply) WriteHeader(status int) {
	if j.status = status; !j.isStream() {
		j.ResponseWriter.WriteHeader(status)
	}
}

func (j *jsonReply) Write(data []byte) (int, error) {
	if !j.isStream() {
		return j.ResponseWriter.Write(data)
	}
	for piece := range bytes.Lines(data) {
		j.line = append(j.line, piece...)
		if !bytes.HasSuffix(piece, []byte("\n")) {
			break
		}
		if message, ok := bytes.CutPrefix(j.line, []byte("data: ")); ok && jsonx.IsObject(message) && jsonx.Parse(message).Peek("method") == nil {
			j.response = message
		}
		j.line = nil
	}
	return len(data), nil
}

// Flush does nothing, since nothing is sent before the end.
func (*jsonReply) Flush() {}

func (j *jsonReply) finish() {
	if !j.isStream() {
		return
	}
	j.Header().Set("Content-Type", "application/json")
	j.ResponseWriter.WriteHeader(max(j.status, http.StatusOK))
	_, _ = j.ResponseWriter.Write(j.response) // it fails only if the host has left
}
