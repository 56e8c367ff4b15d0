package mcpclient

import (
	"bytes"
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"sync"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/frame"
	"agentbridge/model"
)

// An attempt notes what became of the HTTP requests of one operation, which the SDK's errors do not keep.
type attempt struct {
	mu      sync.Mutex
	sent    bool
	refusal *model.Error // of the last request
}

type attemptKey struct{}

func withAttempt(ctx context.Context, try *attempt) context.Context {
	return context.WithValue(ctx, attemptKey{}, try)
}

func (a *attempt) note(refusal *model.Error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sent, a.refusal = true, refusal
}

func (a *attempt) outcome() (sent bool, refusal *model.Error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.sent, a.refusal
}

// unknownSession reports whether a refusal may mean that the server has forgotten the
// session. The specification says 404, and many servers say 400.
func unknownSession(refusal *model.Error) bool {
	return refusal != nil && codec.RefusedWith(refusal, http.StatusNotFound, http.StatusBadRequest)
}

// A tap shows a session the replies that pass between the agent's transport and the SDK.
type tap struct {
	next    http.RoundTripper
	session *session
}

func (t tap) RoundTrip(req *http.Request) (*http.Response, error) {
	var life context.Context
	t.session.locked(func() { life = t.session.life })
	ctx, cancel := context.WithCancel(req.Context())
	stop := context.AfterFunc(life, cancel)
	release := func() {
		stop()
		cancel()
	}
	try, _ := ctx.Value(attemptKey{}).(*attempt)
	if try == nil || req.Method != http.MethodPost {
		try = new(attempt)
	}
	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		release()
		try.note(codec.Unreached(err))
		return nil, err
	}

	limit, whole := t.session.server.target.EventSize, resp.Body
	body := io.Reader(http.MaxBytesReader(nil, whole, int64(limit)))
	var refusal *model.Error
	switch mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")); {
	case resp.StatusCode >= http.StatusBadRequest:
		var said bytes.Buffer
		refused := *resp
		refused.Body = io.NopCloser(io.TeeReader(body, &said))
		refusal, body = codec.Refusal(&refused), io.MultiReader(&said, body)
	case mediaType == "text/event-stream":
		body = t.events(req, frame.NewLines(whole, limit), try)
	case resp.ContentLength > int64(limit):
		refusal = model.Errorf(model.BadReply, "its reply is longer than the limit of %d bytes", limit)
	case mediaType != "application/json" && resp.StatusCode == http.StatusOK:
		refusal = model.Errorf(model.BadReply, "it answered with %q, which is not MCP", mediaType)
	case resp.StatusCode == http.StatusOK:
		body = &observed{Reader: body, observe: t.session.observe}
	}
	try.note(refusal)
	resp.Body = tapped{body, whole, release}
	return resp, nil
}

// events passes a stream on, and holds back the line that ends an event until the session has seen it.
func (t tap) events(req *http.Request, lines *frame.Lines, try *attempt) io.Reader {
	in := t.session
	var data []byte
	return frame.Reader(func() ([]byte, error) {
		line, err := lines.Next()
		// The SDK takes a line that is too long for a broken stream.
		if errors.Is(err, frame.ErrTooLong) && req.Method == http.MethodPost {
			try.note(model.Errorf(model.BadReply, "%v", err))
		} else if errors.Is(err, frame.ErrTooLong) {
			in.locked(func() { in.broken = err })
		}
		if value, ok := bytes.CutPrefix(line, []byte("data:")); ok && len(data) <= in.server.target.EventSize {
			data = append(append(data, value...), '\n')
		} else if len(line) == 0 && data != nil {
			in.observe(data)
			data = nil
		}
		return line, err
	})
}

// observed shows a session a reply that is one message, before the SDK has read to its end.
type observed struct {
	io.Reader
	observe func([]byte)
	data    []byte
}

func (o *observed) Read(p []byte) (int, error) {
	n, err := o.Reader.Read(p)
	o.data = append(o.data, p[:n]...)
	if errors.Is(err, io.EOF) && o.data != nil {
		o.observe(o.data)
		o.data = nil
	}
	return n, err
}

type tapped struct {
	io.Reader
	body    io.Closer
	release func()
}

func (t tapped) Close() error {
	defer t.release()
	return t.body.Close()
}
