// Package mcp speaks the Model Context Protocol, 2026-07-28 and the 2025 revisions,
// on the official SDK.
//
// To a host, the agents are one tool, delegate_task: a call is a turn, its progress
// is the stream, and its elicitations are the asks. To the bridge, any tool of a
// server is an agent. What MCP has no field for travels in _meta; see extension.go.
package mcp

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"slices"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const kind = "mcp"

// Codec is MCP.
//
// Deprecated: this is the bridge's own plumbing. Use agentbridge.New, which serves and calls every protocol.
var Codec = codec.Codec{
	Kind: kind,
	Keys: slices.Concat(codec.EndpointKeys, codec.ProcessKeys, config.KeysOf[config.MCPSessions](), []string{"argument", "arguments", "thread_argument"}),
	Read: func(r io.Reader, limit int) iter.Seq2[model.ChatEvent, error] {
		return codec.Decode(frames(r, limit), new(decoder))
	},
	Writers: map[string]func(func(model.Report)) codec.Encoder{
		kind: func(report func(model.Report)) codec.Encoder { return recorder{&encoder{report: report}} },
	},
	Dial:  dial,
	Mount: mount,
	Route: "/mcp",
	Stdio: serveStdio,
}

// frames splits a recording into messages. It may be the body of an HTTP reply, as
// events or as one JSON value, or what a server wrote to its standard output.
func frames(r io.Reader, limit int) func() ([]byte, error) {
	lines := frame.NewLines(r, limit)
	var data []byte
	indented := false
	return func() ([]byte, error) {
		for data = data[:0]; len(data) <= limit; {
			line, err := lines.Next()
			value, isData := bytes.CutPrefix(line, []byte("data:"))
			switch {
			case len(bytes.TrimSpace(data)) > 0 && (errors.Is(err, io.EOF) || err == nil && len(line) == 0 && !indented):
				return data, nil
			case err != nil:
				return nil, err
			case isData:
				data = append(append(data, value...), '\n')
			case indented || string(line) == "{":
				if data, indented = append(append(data, line...), '\n'), string(line) != "}"; !indented {
					return data, nil
				}
			case isMessage(line):
				return line, nil
			}
		}
		return nil, model.Errorf(model.BadReply, "a message is longer than the limit of %d bytes", limit)
	}
}

// isMessage tells a line of JSON-RPC from a line of a log.
func isMessage(line []byte) bool { return jsonx.Parse(line).String("jsonrpc") == "2.0" }
