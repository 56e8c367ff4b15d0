// Package coding holds what the kinds for coding agents' own servers share.
package coding

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// CancelTime is how long an agent gets to end a turn that is cancelled.
const CancelTime = 5 * time.Second

// Check refuses the settings that only an ACP agent can take.
func Check(target codec.Target) error {
	if len(target.Settings.MCPServers) > 0 {
		return errors.New("mcp_servers cannot be passed to this kind of agent; name them in its own config")
	}
	return nil
}

// Describe returns what holds for every such agent.
func Describe(target codec.Target) model.Description {
	yes := model.Capability{Support: model.Available}
	return model.Description{Models: target.Allowed(nil), Capabilities: map[model.Feature]model.Capability{
		model.Streaming: yes, model.Reasoning: yes, model.ToolCalls: yes, model.Approvals: yes, model.Cancel: yes,
		model.Attachments: {Support: model.Degraded, Reason: "the agent does not take every type of file"},
		model.Rewind:      {Support: model.Degraded, Reason: "a new session gets the transcript as text"},
		model.ClientTools: {Support: model.Unsupported, Reason: "the agent takes tools only from its own config"},
		model.SharedState: {Support: model.Unsupported, Reason: "the agent has no shared state"},
	}}
}

// Run makes a reply of a function. Its context also ends when the reply is no longer wanted.
func Run(ctx context.Context, call model.Call, turn func(context.Context, model.Call, func(model.ChatEvent)) error) iter.Seq2[model.ChatEvent, error] {
	if len(call.New) == 0 && slices.ContainsFunc(call.Answers, func(a model.Answer) bool { return a.Ask.Blocking }) {
		return codec.Fail(codec.LostAnswer())
	}
	if err := codec.CheckCommand(call); err != nil {
		return codec.Fail(err)
	}
	if len(call.New) == 0 {
		return codec.Fail(&model.Error{Kind: model.Invalid, Phase: model.PhaseAdmit, Detail: "it can go on only from a new message"})
	}
	return func(yield func(model.ChatEvent, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		err := turn(ctx, codec.TakeCall(&call), func(event model.ChatEvent) {
			if ctx.Err() == nil && !yield(event, nil) {
				cancel()
			}
		})
		if err != nil && ctx.Err() == nil {
			yield(nil, err)
		}
	}
}

// A Checkpoint finds a thread's session again.
type Checkpoint struct {
	Session string `json:"session"`
	Cwd     string `json:"cwd"`
	Told    uint64 `json:"told,omitzero"`
	// Model is the session's own, to go back to after a request has picked another.
	Model string `json:"model,omitzero"`
	// Mode is likewise, and Picked says that the last request picked another, or another effort.
	Mode   model.JSON `json:"mode,omitzero"`
	Picked bool       `json:"picked,omitzero"`
	// Unseeded says that the session lacks the transcript still, since it has had only commands.
	Unseeded bool `json:"unseeded,omitzero"`
}

// Resume returns a call's checkpoint, with no session if the call is for another folder.
func Resume(target codec.Target, call model.Call, local bool) (at Checkpoint, err error) {
	_ = jsonx.Unmarshal(call.Checkpoint, &at) // a new thread has none
	cwd, err := target.Folder(call, at.Cwd, local)
	if cwd != at.Cwd {
		at = Checkpoint{Cwd: cwd}
	}
	return at, err
}

// Prompt returns a call's input as a list of text parts, and of what file makes of each
// file. That may be nil for a file that the agent does not take.
func Prompt(call model.Call, preface codec.Preface, file func(model.File) []byte) (parts [][]byte, reports []model.Report) {
	say := func(text string) {
		parts = append(parts, jsonx.Open(nil).String("type", "text").String("text", text).Close())
	}
	for _, text := range preface.Texts {
		say(text)
	}
	reports = preface.Reports
	for _, message := range call.New {
		for _, part := range message.Parts {
			switch p := part.(type) {
			case model.Text:
				say(p.Text)
			case model.Data:
				say(string(p.Value))
			case model.File:
				if own := file(p); own != nil {
					parts = append(parts, own)
				} else if data, err := base64.StdEncoding.DecodeString(p.Base64); err == nil && utf8.Valid(data) {
					say("The attached file " + p.Name + ":\n\n" + cmp.Or(string(data), p.URL))
				} else {
					say("(An attachment of type " + codec.MediaType(p) + " was left out, since you cannot take it.)")
					reports = append(reports, codec.Lost("an attachment of a type that the agent does not take"))
				}
			default:
				reports = append(reports, codec.Lost("a part of the user's message"))
			}
		}
	}
	return parts, reports
}

// progressTail is how much of a running command's output is shown, since progress is sent whole each time.
const progressTail = 4 << 10

// Progress shows the end of a command's output.
func Progress(id, output string) model.ToolProgress {
	return model.ToolProgress{ID: id, Output: jsonx.Quote(strings.ToValidUTF8(output[max(0, len(output)-progressTail):], ""))}
}

// Plan returns a plan, of entries that have a status and their text under name.
func Plan(entries []*jsonx.Object, name string) model.Activity {
	var list [][]byte
	for _, entry := range entries {
		list = append(list, jsonx.Open(nil).String("content", entry.String(name)).String("priority", cmp.Or(entry.String("priority"), "medium")).
			String("status", strings.Replace(entry.String("status"), "inProgress", "in_progress", 1)).Close())
	}
	return model.Activity{ID: model.PlanActivity, Type: model.PlanActivity, Content: jsonx.Open(nil).Array("entries", list).Close()}
}
