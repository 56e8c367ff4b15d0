package codec

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"agentbridge/internal/memory"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Body reads a request's JSON body within the limits of size, memory and nesting.
func (s *Server) Body(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	limits := s.Config().Limits
	tooLarge := func() error {
		return model.Errorf(model.TooLarge, "the request is larger than the limit of %d bytes (limits.request_size)", limits.RequestSize)
	}
	if r.ContentLength > int64(limits.RequestSize) {
		return nil, tooLarge()
	}
	limited := http.MaxBytesReader(w, r.Body, int64(limits.RequestSize))
	body, err := readAll(r.Context(), limited, int(r.ContentLength))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge()
	}
	if refusal, ok := errors.AsType[*model.Error](err); ok {
		_, _ = io.Copy(io.Discard, limited) // most clients hear a reply only once they have sent everything
		return nil, refusal
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, &model.Error{Kind: model.Invalid, Status: http.StatusRequestTimeout, Detail: "the request's body stopped coming (limits.stall_time)"}
	}
	if err != nil {
		return nil, model.Errorf(model.Invalid, "the request's body broke off: %v", err)
	}
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if jsonx.Deeper(body, limits.JSONDepth) {
		return nil, model.Errorf(model.Invalid, "the request nests deeper than the limit of %d (limits.json_depth)", limits.JSONDepth)
	}
	return body, nil
}

// readAll makes one buffer of the stated length, once enough has come to believe it.
func readAll(ctx context.Context, r io.Reader, length int) ([]byte, error) {
	if length < 0 {
		return io.ReadAll(&memory.Reader{Context: ctx, From: r})
	}
	first := make([]byte, min(length, memory.Small/memory.Copies))
	if _, err := io.ReadFull(r, first); err != nil || len(first) == length {
		return first, err
	}
	release, err := memory.Process.Admit(ctx, length*memory.Copies)
	if err != nil {
		return nil, err
	}
	began, body := time.Now(), make([]byte, length)
	if _, err := io.ReadFull(r, body[copy(body, first):]); err != nil || time.Since(began) < time.Second {
		return body, err
	}
	// The room that a slow upload was granted may have gone to others.
	release()
	_, err = memory.Process.Admit(ctx, length*(memory.Copies-1))
	return body, err
}
