// Package codex calls Codex App Server, on stdio or WebSocket. A thread of the bridge
// is a thread of Codex, which keeps it on disk and so reopens it after a restart.
package codex

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"

	"agentbridge/internal/agents/coding"
	"agentbridge/internal/codec"
	"agentbridge/internal/connect/uplink"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// Codec is Codex's row in the table of codecs.
var Codec = codec.Codec{
	Kind: "codex",
	Keys: slices.Concat(codec.EndpointKeys, codec.ProcessKeys, codec.ChoiceKeys),
	Read: func(r io.Reader, limit int) iter.Seq2[model.ChatEvent, error] {
		return codec.Decode(frame.NewLines(r, limit).Next, new(decoder))
	},
	Dial: func(target codec.Target) (model.Agent, error) {
		keeper, err := uplink.Keep(target, func(on *uplink.Link) *link { return &link{Link: on} })
		return agent{Keeper: keeper, target: target}, cmp.Or(err, coding.Check(target))
	},
}

type agent struct {
	*uplink.Keeper[*link]
	coding.Sessions
	target codec.Target
}

var (
	_ io.Closer         = agent{}
	_ codec.ModelLister = agent{}
	_ codec.Supervised  = agent{}
)

// Describe does not start the agent.
func (a agent) Describe(context.Context) (model.Description, error) {
	return coding.Describe(a.target), nil
}

func (a agent) Models(ctx context.Context) ([]string, error) {
	if len(a.target.Settings.Models) > 0 {
		return a.target.Allowed(nil), nil
	}
	l, err := a.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer a.Release()
	c, err := l.catalogue(ctx)
	if err != nil {
		return nil, err
	}
	return a.target.Allowed(c.names()), nil
}

// Run starts one turn, and stays until it has ended.
func (a agent) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return coding.Run(ctx, call, func(ctx context.Context, call model.Call, emit func(model.ChatEvent)) error {
		at, err := coding.Resume(a.target, call, a.Local())
		if err != nil {
			return err
		}
		choice, err := coding.Choose(ctx, call, at.Session == "" || at.Picked, a.Session)
		if err != nil {
			return err
		}
		l, err := a.Acquire(ctx)
		if err != nil {
			return err
		}
		defer a.Release()
		fresh, err := a.open(ctx, l, &at)
		if err != nil {
			return err
		}
		preface, err := choice.Preface(call, &at, fresh)
		if err != nil {
			return err
		}
		t := &turn{link: l, thread: at.Session, wait: call.Wait, emit: emit}
		params := t.about()
		if choice.Command != compact.Name {
			params = a.settle(params, choice, &at)
		}
		if emit(model.Checkpoint{Value: jsonx.Marshal(at)}); ctx.Err() != nil {
			return nil
		}
		input, reports := coding.Prompt(call, preface, image)
		for _, report := range reports {
			emit(report)
		}
		if fresh {
			t.opening = choice.Opening(a.target, call, at.Cwd)
		}
		if choice.Command == compact.Name {
			return t.run(ctx, "thread/compact/start", t.about())
		}
		if choice.Command != "" {
			input = slices.DeleteFunc(append(input, l.skillInput(ctx, at.Cwd, choice.Command)), func(part []byte) bool { return part == nil })
		}
		return t.run(ctx, "turn/start", params.Array("input", input))
	})
}

// open resumes the checkpoint's thread, or else starts one.
func (a agent) open(ctx context.Context, l *link, at *coding.Checkpoint) (fresh bool, err error) {
	settings := func() jsonx.Builder {
		return jsonx.Open(nil).String("cwd", at.Cwd).Optional("approvalPolicy", a.target.Settings.Mode)
	}
	if at.Session != "" {
		resumed, err := l.call(ctx, "thread/resume", settings().String("threadId", at.Session).Flag("excludeTurns", true))
		if err == nil && !at.Picked {
			at.Mode = resumed.Value("approvalPolicy")
		}
		if refusal, ok := errors.AsType[*model.Error](err); !ok || refusal.Kind != model.AgentFailed { // "not found" has no code of its own
			return false, err
		}
	}
	started, err := l.call(ctx, "thread/start", settings())
	if err != nil {
		return false, err
	}
	at.Session, at.Model, at.Mode = started.Object("thread").String("id"), started.String("model"), started.Value("approvalPolicy")
	return true, nil
}

func image(file model.File) []byte {
	if !strings.HasPrefix(file.MediaType, "image/") {
		return nil
	}
	return jsonx.Open(nil).String("type", "image").String("url", codec.FileURL(file)).Close()
}

var notSupported = &rpc.Error{Code: rpc.CodeNoMethod, Message: "The bridge cannot answer this request."}
