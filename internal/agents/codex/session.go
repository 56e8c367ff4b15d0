package codex

import (
	"cmp"
	"context"
	"slices"

	"agentbridge/internal/agents/coding"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

var _ model.SessionAgent = agent{}

// policies are Codex's modes, its default first.
var policies = []string{"on-request", "untrusted", "never"}

// compact is the one command that has a method of its own. The others are skills.
var compact = model.Command{Name: "compact", Description: "Summarize the conversation, to free the model's context"}

// A catalogue is Codex's config and its models.
type catalogue struct {
	config *jsonx.Object
	models []*jsonx.Object
}

func (l *link) catalogue(ctx context.Context) (c catalogue, err error) {
	settings, err := l.call(ctx, "config/read", jsonx.Open(nil))
	if err != nil {
		return c, err
	}
	c.config = settings.Object("config")
	for cursor, more := "", true; more; more = cursor != "" {
		page, err := l.call(ctx, "model/list", jsonx.Open(nil).Optional("cursor", cursor))
		if err != nil {
			return c, err
		}
		c.models, cursor = append(c.models, page.Objects("data")...), page.String("nextCursor")
	}
	return c, nil
}

// names begins with the model of Codex's own config, which its list may lack.
func (c catalogue) names() (names []string) {
	own := c.config.String("model")
	for _, entry := range c.models {
		if names = append(names, entry.String("model")); entry.Bool("isDefault") {
			own = cmp.Or(own, entry.String("model"))
		}
	}
	return coding.First(own, names)
}

func (c catalogue) efforts(name string) (levels []string) {
	i := slices.IndexFunc(c.models, func(entry *jsonx.Object) bool { return entry.String("model") == name })
	if i < 0 {
		return nil
	}
	for _, option := range c.models[i].Objects("supportedReasoningEfforts") {
		levels = append(levels, option.String("reasoningEffort"))
	}
	return coding.First(cmp.Or(c.config.String("model_reasoning_effort"), c.models[i].String("defaultReasoningEffort")), levels)
}

func (l *link) skills(ctx context.Context, cwd string) (skills []*jsonx.Object) {
	list, err := l.call(ctx, "skills/list", jsonx.Open(nil).Raw("cwds", jsonx.Marshal([]string{cwd})))
	if err != nil {
		return nil // an older Codex has none
	}
	for _, entry := range list.Objects("data") {
		skills = append(skills, entry.Objects("skills")...)
	}
	return slices.DeleteFunc(skills, func(skill *jsonx.Object) bool { return !skill.Bool("enabled") })
}

func (a agent) Session(ctx context.Context, call model.Call) (model.Session, error) {
	at, err := coding.Resume(a.target, call, a.Local())
	if err != nil {
		return model.Session{}, err
	}
	l, err := a.Acquire(ctx)
	if err != nil {
		return model.Session{}, err
	}
	defer a.Release()
	c, err := l.catalogue(ctx)
	if err != nil {
		return model.Session{}, err
	}
	models := codec.NewSetting(model.ModelSetting, coding.First(cmp.Or(a.target.Settings.Model, at.Model), c.names()))
	offer := model.Session{Commands: []model.Command{compact}, Settings: []model.Setting{
		codec.NewSetting(model.ModeSetting, coding.First(c.config.String("approval_policy"), policies)),
		models,
		coding.Effort(c.efforts(cmp.Or(codec.Picks(call)[model.ModelSetting], models.Value))),
	}}
	for _, skill := range l.skills(ctx, at.Cwd) {
		offer.Commands = append(offer.Commands, model.Command{Name: skill.String("name"), Description: cmp.Or(skill.String("shortDescription"), skill.String("description"))})
	}
	return coding.Limit(a.target, call, offer), nil
}

// settle adds a turn's settings. Codex keeps those for later turns, so one that was picked before and is not now is set back.
func (a agent) settle(params jsonx.Builder, choice coding.Choice, at *coding.Checkpoint) jsonx.Builder {
	mode, effort := choice.Picks[model.ModeSetting], choice.Picks[coding.EffortSetting]
	picked := mode != "" || effort != ""
	if at.Picked {
		if i := codec.FindSetting(choice.Session.Settings, coding.EffortSetting); i >= 0 {
			effort = cmp.Or(effort, choice.Session.Settings[i].Value)
		}
		if mode = cmp.Or(mode, a.target.Settings.Mode); mode == "" {
			params = params.Raw("approvalPolicy", at.Mode)
		}
	}
	at.Picked = picked
	return params.Optional("approvalPolicy", mode).Optional("effort", effort).
		Optional("model", cmp.Or(choice.Picks[model.ModelSetting], a.target.Settings.Model, at.Model))
}

// skillInput returns the part of a turn's input that runs a skill, or nil.
func (l *link) skillInput(ctx context.Context, cwd, name string) []byte {
	for _, skill := range l.skills(ctx, cwd) {
		if skill.String("name") == name {
			return jsonx.Open(nil).String("type", "skill").String("name", name).String("path", skill.String("path")).Close()
		}
	}
	return nil
}

func (a agent) Forget(ctx context.Context, call model.Call) error {
	id := coding.Deleted(call).Session
	if id == "" {
		return nil
	}
	l, err := a.Acquire(ctx)
	if err != nil {
		return err
	}
	defer a.Release()
	_, err = l.call(ctx, "thread/delete", jsonx.Open(nil).String("threadId", id))
	return err
}
