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
		return agent{keeper, target}, cmp.Or(err, coding.Check(target))
	},
}

type agent struct {
	*uplink.Keeper[*link]
	target codec.Target
}

var (
	_ io.Closer         = agent{}
	_ codec.ModelLister = agent{}
)

// Describe does not start the agent.
func (a agent) Describe(context.Context) (model.Description, error) {
	return coding.Describe(a.target), nil
}

// Models begins with the model of Codex's own config, which its catalogue may lack.
func (a agent) Models(ctx context.Context) ([]string, error) {
	if len(a.target.Settings.Models) > 0 {
		return a.target.Allowed(nil), nil
	}
	l, err := a.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer a.Release()
	settings, err := l.call(ctx, "config/read", jsonx.Open(nil))
	if err != nil {
		return nil, err
	}
	var offered []string
	own := settings.Object("config").String("model")
	for cursor, more := "", true; more; more = cursor != "" {
		page, err := l.call(ctx, "model/list", jsonx.Open(nil).Optional("cursor", cursor))
		if err != nil {
			return nil, err
		}
		for _, entry := range page.Objects("data") {
			if offered = append(offered, entry.String("model")); entry.Bool("isDefault") {
				own = cmp.Or(own, entry.String("model"))
			}
		}
		cursor = page.String("nextCursor")
	}
	if own != "" {
		offered = slices.Insert(slices.DeleteFunc(offered, func(m string) bool { return m == own }), 0, own)
	}
	return a.target.Allowed(offered), nil
}

// Run starts one turn, and stays until it has ended.
func (a agent) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return coding.Run(ctx, call, func(ctx context.Context, emit func(model.ChatEvent)) error {
		at, err := coding.Resume(a.target, call, a.Local())
		if err != nil {
			return err
		}
		picked, err := coding.Model(ctx, a.target, call, a)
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
		preface, err := codec.NewPreface(call, fresh, at.Told)
		if err != nil {
			return err
		}
		at.Told = preface.Told
		if emit(model.Checkpoint{Value: jsonx.Marshal(at)}); ctx.Err() != nil {
			return nil
		}
		input, reports := coding.Prompt(call, preface, image)
		for _, report := range reports {
			emit(report)
		}
		t := &turn{link: l, thread: at.Session, call: call, emit: emit}
		return t.run(ctx, t.about().Array("input", input).Optional("model", cmp.Or(picked, at.Model)))
	})
}

// open resumes the checkpoint's thread, or else starts one.
func (a agent) open(ctx context.Context, l *link, at *coding.Checkpoint) (fresh bool, err error) {
	settings := func() jsonx.Builder {
		return jsonx.Open(nil).String("cwd", at.Cwd).Optional("approvalPolicy", a.target.Settings.Mode)
	}
	if at.Session != "" {
		_, err := l.call(ctx, "thread/resume", settings().String("threadId", at.Session).Flag("excludeTurns", true))
		if refusal, ok := errors.AsType[*model.Error](err); !ok || refusal.Kind != model.AgentFailed { // "not found" has no code of its own
			return false, err
		}
	}
	started, err := l.call(ctx, "thread/start", settings())
	if err != nil {
		return false, err
	}
	at.Session, at.Model = started.Object("thread").String("id"), started.String("model")
	return true, nil
}

func image(file model.File) []byte {
	if !strings.HasPrefix(file.MediaType, "image/") {
		return nil
	}
	return jsonx.Open(nil).String("type", "image").String("url", codec.FileURL(file)).Close()
}

var notSupported = &rpc.Error{Code: rpc.CodeNoMethod, Message: "The bridge cannot answer this request."}
