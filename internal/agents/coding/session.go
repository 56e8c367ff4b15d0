package coding

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// EffortSetting is the id of the setting for how hard a model thinks.
const EffortSetting = "effort"

// Effort returns that setting, with the first of the levels as its value.
func Effort(levels []string) model.Setting {
	setting := codec.NewSetting(EffortSetting, levels)
	setting.Name, setting.Category = "Effort", "thought_level"
	return setting
}

// First returns values with one of them, or a new one, at the front.
func First(value string, values []string) []string {
	if value == "" {
		return values
	}
	return append([]string{value}, slices.DeleteFunc(slices.Clone(values), func(v string) bool { return v == value })...)
}

// Limit returns what an agent offers as a call's client may have it. The settings have the values of a request that picks nothing.
func Limit(target codec.Target, call model.Call, offer model.Session) model.Session {
	settings := offer.Settings
	offer.Settings = nil
	for _, setting := range settings {
		if len(setting.Choices) == 0 {
			continue
		}
		configured := map[string]string{model.ModeSetting: target.Settings.Mode, model.ModelSetting: target.Settings.Model}
		setting.Value = cmp.Or(configured[setting.Category], setting.Value)
		offer.Settings = append(offer.Settings, target.Limit(setting, setting.Value, codec.IsLocal(call)))
	}
	return offer
}

// A Choice is what a call wants of its session.
type Choice struct {
	// Picks has the settings that differ from their usual values, by id.
	Picks map[string]string
	// Command is set if the message begins with one of the agent's, and Argument is the rest.
	Command, Argument string
	// Session is what the agent offers. It is empty if the call needed none of it.
	Session model.Session
}

// Choose checks a call's picks and finds its command. It asks the agent what it offers only if there is a need, or with always.
func Choose(ctx context.Context, call model.Call, always bool, offer func(context.Context, model.Call) (model.Session, error)) (c Choice, err error) {
	wanted := codec.Picks(call)
	name, argument := codec.CommandOf(call)
	needed := len(wanted) > 0 || name != ""
	if !needed && !always {
		return c, nil
	}
	if c.Session, err = offer(ctx, call); err != nil && needed {
		return c, err
	}
	if slices.ContainsFunc(c.Session.Commands, func(command model.Command) bool { return command.Name == name }) {
		c.Command, c.Argument = name, argument
	}
	c.Picks = map[string]string{}
	otherModel := slices.ContainsFunc(c.Session.Settings, func(s model.Setting) bool {
		return s.Category == model.ModelSetting && cmp.Or(wanted[model.ModelSetting], s.Value) != s.Value
	})
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		i := codec.FindSetting(c.Session.Settings, key)
		switch {
		case key == EffortSetting && otherModel && (i < 0 || codec.CheckPick(c.Session.Settings[i], wanted[key]) != nil):
			continue // it was shown with another model than the request's
		case i < 0 && (key == model.ModeSetting || key == model.ModelSetting || call.Picks[key] != ""):
			continue // there is nothing to pick from
		case i < 0:
			return c, codec.NoSuchSetting(c.Session.Settings, key)
		}
		setting := c.Session.Settings[i]
		if err := codec.CheckPick(setting, wanted[key]); err != nil {
			return c, err
		}
		if wanted[key] != setting.Value {
			c.Picks[setting.ID] = wanted[key]
		}
	}
	return c, nil
}

// Opening returns the events that begin the first turn of a session.
func (c Choice) Opening(target codec.Target, call model.Call, folder string) []model.ChatEvent {
	events := target.FolderNote(call, folder)
	if call.Peer == nil && len(c.Session.Commands)+len(c.Session.Settings) > 0 {
		events = append(events, codec.SessionEvent(c.Session))
	}
	return events
}

// Preface returns what goes before a call's words, and notes in the checkpoint that it has been said.
// A command takes no more than its argument, so then that waits for the next message.
func (c Choice) Preface(call model.Call, at *Checkpoint, fresh bool) (codec.Preface, error) {
	if fresh {
		at.Told = 0
	}
	preface, err := codec.NewPreface(call, fresh || at.Unseeded, at.Told)
	if at.Unseeded = false; c.Command != "" {
		at.Unseeded = preface.Postpone()
	} else {
		at.Told = preface.Told
	}
	return preface, err
}

// Sessions has the methods of a [model.SessionAgent] that such agents have no use for.
type Sessions struct{}

// Fork leaves the new thread to its transcript.
func (Sessions) Fork(context.Context, model.Call) (model.JSON, error) { return nil, nil }

// Relay passes on nothing, since no client speaks these agents' protocols.
func (Sessions) Relay(context.Context, model.Call, model.PeerMessage) (model.JSON, error) {
	return nil, errors.ErrUnsupported
}

// Deleted returns the checkpoint of a thread that has been deleted.
func Deleted(call model.Call) (at Checkpoint) {
	for _, stored := range []model.JSON{call.Replaced, call.Checkpoint} {
		_ = jsonx.Unmarshal(stored, &at) // a thread has at most one of them
	}
	return at
}
