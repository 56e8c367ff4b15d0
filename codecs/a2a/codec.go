// Package a2a speaks A2A 1.0 and 0.3 over JSON-RPC and HTTP+JSON, to clients and to agents.
//
// A task is a turn, and a context is a thread. The answer travels in artifacts and
// everything else in status messages: reasoning, calls and approvals in the
// convention of Google's ADK, and the rest in an extension of our own.
//
// Types, conversions between the versions and the card are the official SDK's, and so
// is the handler of each method that carries no run. Runs use the bridge's own
// streams, because the SDK's drop an HTTP status, round large integers, and cap an
// event at 10 MiB.
package a2a

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"iter"
	"slices"

	"agentbridge/internal/codec"
	"agentbridge/internal/memory"
	"agentbridge/internal/wire/frame"
	"agentbridge/model"
)

const kind = "a2a"

// Codec is A2A.
//
// Deprecated: this is the bridge's own plumbing. Use agentbridge.New, which serves and calls every protocol.
var Codec = codec.Codec{
	Kind: kind,
	Keys: slices.Concat(codec.EndpointKeys, []string{"dialect", "approve_with", "refuse_with"}),
	Read: func(r io.Reader, limit int) iter.Seq2[model.ChatEvent, error] {
		return codec.Decode(frames(r, limit), newDecoder(checkpoint{}))
	},
	Writers: map[string]func(func(model.Report)) codec.Encoder{
		kind: func(report func(model.Report)) codec.Encoder { return newEncoder(reply{id: model.JSON("1")}, report) },
	},
	Dial:  dial,
	Mount: mount,
	Route: cardPath,
}

// frames splits a reply into JSON-RPC responses. Any method may be answered with
// an event stream or with one response, and a recording has no header to say which.
func frames(r io.Reader, limit int) func() ([]byte, error) {
	var next func() ([]byte, error)
	return func() ([]byte, error) {
		if next != nil {
			return next()
		}
		buffered := bufio.NewReaderSize(r, 64)
		for n := 1; n <= buffered.Size(); n++ {
			start, err := buffered.Peek(n)
			if err != nil {
				return nil, err
			}
			if start = bytes.TrimLeft(start, byteOrderMark+" \t\r\n"); string(start) == "{" {
				next = func() ([]byte, error) { return nil, io.EOF }
				return readAll(buffered, limit)
			} else if len(start) > 0 && n >= len(byteOrderMark) {
				break
			}
		}
		next = frame.NewEvents(buffered, limit).Next
		return next()
	}
}

const byteOrderMark = "\uFEFF"

func readAll(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(&memory.Reader{Context: context.Background(), From: r}, int64(limit)+1))
	if len(data) > limit {
		return nil, model.Errorf(model.BadReply, "its reply is longer than the limit of %d bytes", limit)
	}
	return bytes.TrimPrefix(data, []byte(byteOrderMark)), err
}
