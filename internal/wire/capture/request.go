package capture

import (
	"io"
	"net/http"

	"agentbridge/internal/wire/jsonx"
)

// Request records a JSON-RPC request to the agent. With no method, params is the answer to one of the agent's.
func (t *Tap) Request(method string, params []byte) {
	switch {
	case t == nil:
	case method == "":
		t.request(jsonx.Open(nil).Raw("result", params).Close())
	default:
		t.request(jsonx.Open(nil).String("method", method).Raw("params", params).Close())
	}
}

// Post records an HTTP request to the agent, if it has a body: its method and path on one line, and then the body.
func (t *Tap) Post(req *http.Request) {
	if t == nil || req.GetBody == nil || req.ContentLength == 0 {
		return
	}
	t.Hide(req)
	line := req.Method + " " + req.URL.EscapedPath() + "\n"
	if req.ContentLength > maxRun {
		t.record(Frame{Kind: agentRequest, Data: line, Cut: int(req.ContentLength)})
		return
	}
	body, _ := req.GetBody() // it is in memory
	data, _ := io.ReadAll(body)
	t.request(append([]byte(line), data...))
}

func (t *Tap) request(data []byte) { t.record(requestFrame(agentRequest, data)) }

// requestFrame has no data of a request longer than maxRun, since a secret could lie across any cut.
func requestFrame(kind string, data []byte) Frame {
	if len(data) > maxRun {
		return Frame{Kind: kind, Cut: len(data)}
	}
	return Frame{Kind: kind, Data: string(data)}
}
