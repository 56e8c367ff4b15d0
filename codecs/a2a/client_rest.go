package a2a

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2apb/v0/pbjson"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

// restRequest makes the request for a method in the HTTP+JSON binding.
func (c *client) restRequest(ctx context.Context, at route, m method, params any, files *standin.Files) (*http.Request, error) {
	address, err := url.Parse(at.url)
	if err != nil {
		return nil, err
	}
	if at.legacy {
		address = address.JoinPath(a2av0.RESTPathPrefix)
	} else if c.tenant != "" {
		address = address.JoinPath(url.PathEscape(c.tenant))
	}
	if task, ok := params.(*a2a.GetTaskRequest); ok {
		action := map[method]string{methodCancel: ":cancel", methodSubscribe: ":subscribe"}[m]
		address = address.JoinPath("tasks", url.PathEscape(string(task.ID))+action)
		if m == methodGet || m == methodSubscribe && at.legacy {
			return http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
		}
		return codec.NewPost(ctx, address.String(), [][]byte{[]byte("{}")})
	}

	written, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	body := files.Fill(written)
	if at.legacy { // the SDK's conversion takes only plain Go values
		var send a2a.SendMessageRequest
		if err := json.Unmarshal(bytes.Join(body, nil), &send); err != nil {
			return nil, err
		}
		if written, err = pbjson.ToProtoSendMessageRequest(&send); err != nil {
			return nil, err
		}
		body = [][]byte{filesInBase64Once(written)}
	}
	return codec.NewPost(ctx, address.JoinPath(map[method]string{methodSend: "message:send", methodStream: "message:stream"}[m]).String(), body)
}

// isBareResult reports whether a reply is a result with no envelope, as in HTTP+JSON.
func isBareResult(reply *jsonx.Object) bool {
	for _, member := range []string{"task", "message", "statusUpdate", "artifactUpdate", "status"} {
		if jsonx.IsObject(reply.Peek(member)) {
			return true
		}
	}
	return false
}

// errorCode returns an error's code in JSON-RPC. One of HTTP+JSON has its HTTP status
// in that place, and names A2A's error in its details.
func errorCode(problem *jsonx.Object) string {
	for _, detail := range problem.Objects("details") {
		for sentinel, form := range errorForms {
			if detail.String("reason") == a2a.ErrorReason(sentinel) {
				return strconv.Itoa(form.code)
			}
		}
	}
	return strconv.FormatInt(problem.Int("code"), 10)
}

// protoReply reads a reply of 0.3's HTTP+JSON, whose JSON is unlike any other, as one of 1.0's.
type protoReply struct {
	io.Closer
	method  method
	next    func() ([]byte, error)
	pending []byte
}

func (p *protoReply) Read(into []byte) (int, error) {
	if len(p.pending) == 0 {
		data, err := p.next()
		if err == nil {
			p.pending, err = p.convert(data)
		}
		if err != nil {
			return 0, err
		}
		if p.method == methodStream || p.method == methodSubscribe {
			p.pending = append(append([]byte("data: "), p.pending...), "\n\n"...)
		}
	}
	n := copy(into, p.pending)
	p.pending = p.pending[n:]
	return n, nil
}

func (p *protoReply) convert(data []byte) (converted []byte, err error) {
	var event a2a.Event
	switch reply := jsonx.Parse(data); {
	case reply.Peek("error") != nil:
		return jsonx.AppendValue(nil, data), nil
	case reply.Peek("code") != nil:
		return jsonx.Open(nil).Raw("error", data).Close(), nil
	case p.method == methodGet || p.method == methodCancel:
		event, err = pbjson.FromProtoTask(filesInBase64Twice(data))
	default:
		event, err = pbjson.FromProtoStreamEvent(filesInBase64Twice(data))
	}
	if err != nil {
		return nil, model.Errorf(model.BadReply, "it sent something that is not A2A 0.3 over HTTP+JSON: %v", err)
	}
	return json.Marshal(a2a.StreamResponse{Event: event})
}
