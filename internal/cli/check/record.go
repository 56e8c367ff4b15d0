package check

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/google/uuid"

	"agentbridge/bridge"
	"agentbridge/internal/wire/capture"
	"agentbridge/model"
)

// Record sends one message, and returns the agent's reply, less its secrets, as the
// protocol's codec reads it. It stops at an ask. With an error, it returns what came
// before that. It closes the agent.
func Record(ctx context.Context, agent bridge.Agent, wire *capture.Wire, message string) (reply string, err error) {
	p, err := newProbe(agent, wire)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, p.close(ctx)) }()
	thread := uuid.NewString()
	run, err := p.say(ctx, thread, message)
	if err != nil {
		return "", err
	}
	end := follow(ctx, run, func(model.ChatEvent) {})
	exchanges, whole := wire.Take()
	p.stop(ctx, thread)
	switch {
	case !whole:
		err = errors.New("the reply is too long, so the recording lacks its end")
	case end.Outcome == "":
		err = fmt.Errorf("the recording lacks its end: %w", context.Cause(ctx))
	case end.Err != nil:
		err = errors.New("the run failed: " + wire.Redact(end.Err.Error()))
	}
	return wire.Redact(string(recording(protocols[agent.Protocol].replies(exchanges)))), err
}

// recording joins replies. One response stays as it is, and several become one stream of events.
func recording(replies []capture.Exchange) (joined []byte) {
	replies = slices.DeleteFunc(replies, func(x capture.Exchange) bool { return len(x.Got) == 0 })
	if len(replies) == 1 && replies[0].Verb != "" {
		return replies[0].Got
	}
	for _, x := range replies {
		if x.Verb == "" {
			joined = append(append(joined, oneLine(x.Got)...), '\n')
			continue
		}
		for _, data := range framesOf(x) {
			if x.Verb != http.MethodGet || data[0] == '{' { // MCP's oldest transport begins with an address
				joined = append(joined, asEvent(data)...)
			}
		}
	}
	return joined
}

// oneLine is harmless to JSON, which has line breaks only between its tokens.
func oneLine(data []byte) []byte {
	return bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r"), nil), []byte("\n"), []byte(" "))
}

func asEvent(data []byte) []byte {
	return slices.Concat([]byte("data: "), oneLine(data), []byte("\n\n"))
}
