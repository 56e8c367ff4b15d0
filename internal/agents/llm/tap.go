package llm

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"agentbridge/internal/codec"
	"agentbridge/internal/signin/discovery"
	"agentbridge/internal/wire/capture"
	"agentbridge/model"
)

const (
	// heartbeatTime is the least time between two signs of life to the bridge.
	heartbeatTime = 100 * time.Millisecond
	longestError  = 64 << 10
	// shortestKey tells keys from the placeholders that local servers are given.
	shortestKey = 8
)

// stream calls the model once, and counts what that cost.
func (r *run) stream(ctx context.Context, req Request, take func(model.ChatEvent)) *failure {
	under := &tap{next: r.endpoint.Plain, query: r.endpoint.URL.RawQuery, lastBeat: time.Now(), heartbeat: func() { r.emit(model.Accepted{}) }}
	req.Client = &http.Client{Transport: under, CheckRedirect: discovery.WithinOrigin}
	answered := false
	usage, err := r.provider.Stream(ctx, req, func(event model.ChatEvent) {
		answered = true
		take(event)
	})
	if answered || usage != (model.Usage{}) {
		usage.Provider, usage.Model = r.provider.Kind, req.Model
		r.count(usage)
	}
	if err == nil {
		return nil
	}
	f := under.explain(err)
	if len(req.Key) >= shortestKey {
		f.err.Said = strings.ReplaceAll(f.err.Said, req.Key, "[redacted]")
	}
	f.advise(r, req)
	return f
}

// A tap lies under an SDK for one call. It keeps what became of the last attempt, so that
// every provider's refusals read alike, and it hears the pings that the SDKs swallow.
type tap struct {
	next      http.RoundTripper
	query     string
	heartbeat func()
	lastBeat  time.Time
	refusal   *failure
}

func (t *tap) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.query != "" && req.Response == nil { // a redirect brings its own
		req = req.Clone(req.Context())
		req.URL.RawQuery = strings.Join(slices.DeleteFunc([]string{req.URL.RawQuery, t.query}, IsBlank), "&")
	}
	resp, err := t.next.RoundTrip(req)
	t.refusal = nil
	switch {
	case err != nil:
		t.refusal = &failure{err: codec.Unreached(err)}
	case resp.StatusCode >= http.StatusBadRequest:
		t.refusal = readRefusal(resp)
	default:
		capture.From(req.Context()).Body(resp)
		resp.Body = beating{resp.Body, t}
	}
	return resp, err
}

// readRefusal leaves the body for the SDK to read too.
func readRefusal(resp *http.Response) *failure {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, longestError)) // what came is all that there is to tell
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(body))
	brief := *resp
	brief.Body = io.NopCloser(strings.NewReader(complaint(string(body))))
	return &failure{err: codec.Refusal(&brief), status: resp.StatusCode, body: string(body)}
}

func (t *tap) explain(err error) *failure {
	if t.refusal != nil {
		return t.refusal
	}
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if known, ok := errors.AsType[*model.Error](err); ok {
		return &failure{err: known}
	}
	return &failure{err: &model.Error{Kind: model.BadReply, Detail: "its reply broke off, or cannot be read", Said: err.Error()}}
}

// beating is a body whose every byte shows that the model is at work.
type beating struct {
	io.ReadCloser
	tap *tap
}

func (b beating) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 && time.Since(b.tap.lastBeat) >= heartbeatTime {
		b.tap.lastBeat = time.Now()
		b.tap.heartbeat()
	}
	return n, err
}
