package daemon

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// adminProtocol stands for the admin API where a client's protocol is named.
const adminProtocol = "admin"

type askView struct {
	ID        string        `json:"id"`
	Kind      model.AskKind `json:"kind"`
	Prompt    string        `json:"prompt,omitempty"`
	Call      string        `json:"call,omitempty"`
	Tool      string        `json:"tool,omitempty"`
	ToolTitle string        `json:"tool_title,omitempty"`
	Input     model.JSON    `json:"input,omitzero"`
	Options   []optionView  `json:"options,omitempty"`
	Schema    model.JSON    `json:"schema,omitzero"`
	URL       string        `json:"url,omitempty"`
}

type optionView struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Allow  bool   `json:"allow"`
	Always bool   `json:"always"`
}

func viewAsk(ask model.Ask) askView {
	view := askView{
		ID: ask.ID, Kind: ask.Kind, Prompt: ask.Prompt, Schema: ask.Schema, URL: ask.URL,
		Call: ask.Call.ID, Tool: ask.Call.Name, ToolTitle: ask.Call.Title, Input: ask.Call.Input,
	}
	for _, option := range ask.Options {
		view.Options = append(view.Options, optionView(option))
	}
	return view
}

type waitingView struct {
	Agent  string `json:"agent"`
	Thread string `json:"thread"`
	Title  string `json:"title"`
	Turn   string `json:"turn"`
	askView
	Asked   time.Time `json:"asked"`
	Expires time.Time `json:"expires"`
}

type askPage struct {
	Asks []waitingView `json:"asks"`
	Next string        `json:"next_cursor,omitempty"`
}

func (d *Daemon) listAsks(r *http.Request) (any, error) {
	if err := d.MayList(); err != nil {
		return nil, err
	}
	given := r.URL.Query()
	size, err := pageSize(given)
	if err != nil {
		return nil, err
	}
	threads, next, err := d.Bridge.Inbox(r.Context(), bridge.Query{
		Principal: codec.Principal(r.Context()), Agent: given.Get("agent"), After: given.Get("cursor"), Limit: size,
	})
	page := askPage{Next: next}
	for _, thread := range threads {
		if !codec.MayUse(r.Context(), thread.Agent) {
			continue
		}
		for _, ask := range thread.Asks {
			page.Asks = append(page.Asks, waitingView{
				Agent: thread.Agent, Thread: thread.ID, Title: thread.Title, Turn: thread.TurnID,
				askView: viewAsk(ask), Asked: thread.Asked.UTC(), Expires: thread.Expires.UTC(),
			})
		}
	}
	return page, err
}

// An answerBody is what a caller posts.
type answerBody struct {
	Approved *bool      `json:"approved"`
	Option   string     `json:"option"`
	Reason   string     `json:"reason"`
	Value    model.JSON `json:"value"`
}

func (d *Daemon) answerAsk(r *http.Request) (any, error) {
	body, err := d.Body(nil, r)
	if err != nil {
		return nil, err
	}
	var given answerBody
	if err := jsonx.Unmarshal(body, &given); err != nil {
		return nil, model.Errorf(model.Invalid, "%v", err)
	}
	key := codec.Key(r, r.PathValue("thread"))
	ask, err := d.Bridge.OpenAsk(r.Context(), key, r.PathValue("ask"))
	if err != nil {
		return nil, err
	}
	answer, err := given.answerTo(ask)
	if err != nil {
		return nil, err
	}
	req := codec.NewRequest(r, adminProtocol)
	req.ThreadID = key.ID
	run, err := d.Bridge.Answer(r.Context(), req, answer)
	if err != nil {
		failure := model.AsError(err, model.Internal)
		// The agent's 401 or 404 must not be taken for this route's.
		if status := failure.HTTPStatus(); failure.Op != "" && status < 500 && status != http.StatusTooManyRequests {
			failure.Status = http.StatusBadGateway
		}
		return nil, failure
	}
	return map[string]any{"agent": key.Agent, "thread": key.ID, "turn": run.TurnID, "run": run.ID, "verdict": ask.Settle(answer).Verdict}, nil
}

// answerTo returns an error for a body that does not say clearly what its sender wants.
func (given answerBody) answerTo(ask model.Ask) (model.Answer, error) {
	answer := model.Answer{Ask: model.Ask{ID: ask.ID}, Verdict: model.Granted, Option: given.Option}
	if given.Option != "" {
		i := slices.IndexFunc(ask.Options, func(o model.Option) bool { return o.ID == given.Option })
		if i < 0 {
			return answer, model.Errorf(model.Invalid, "the ask has no option %q", given.Option)
		}
		allows := ask.Options[i].Allow
		if given.Approved = cmp.Or(given.Approved, &allows); *given.Approved != allows {
			return answer, model.Errorf(model.Invalid, "the option %q does not go with \"approved\": %t", given.Option, *given.Approved)
		}
	}
	takesValue := ask.Kind == model.Input || ask.Kind == model.ClientTool
	switch {
	case given.Approved != nil && !*given.Approved:
		answer.Verdict, answer.Reason = model.Declined, given.Reason
	case takesValue && given.Value == nil:
		return answer, model.Errorf(model.Invalid, `this ask takes {"value": …}, or {"approved": false} to decline it`)
	case takesValue:
		answer.Value = given.Value
		return answer, checkValue(given.Value, ask.Schema)
	case given.Approved == nil || !jsonx.IsNull(given.Value):
		return answer, model.Errorf(model.Invalid, `this ask takes {"approved": true} or {"approved": false}, and no value`)
	}
	return answer, nil
}

// checkValue leaves it to the agent to judge by a schema that cannot be read.
func checkValue(value, schema model.JSON) error {
	var (
		rules    jsonschema.Schema
		instance any
	)
	if schema == nil || rules.UnmarshalJSON(schema) != nil || jsonx.Unmarshal(value, &instance) != nil {
		return nil
	}
	rules.Schema = "" // the library refuses drafts that it does not name
	if resolved, err := rules.Resolve(nil); err == nil {
		if err := resolved.Validate(instance); err != nil {
			return model.Errorf(model.Invalid, "the value does not fit the ask's schema: %v", err)
		}
	}
	return nil
}
