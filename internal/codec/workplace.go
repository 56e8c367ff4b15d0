package codec

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"agentbridge/bridge"
	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A ModelLister is an agent that must be started to learn its models, which
// Describe would not do.
type ModelLister interface {
	// Models returns those that a request may pick, the default first.
	Models(ctx context.Context) ([]string, error)
}

// Models returns those of an agent's models that a request may pick, the default first.
func Models(ctx context.Context, agent bridge.Agent) ([]string, error) {
	if lister, ok := agent.Agent.(ModelLister); ok {
		return lister.Models(ctx)
	}
	description, err := agent.Describe(ctx)
	return description.Models, err
}

// Allowed returns the models that a request may pick, given those that the agent
// offers. The configured one is first.
func (t Target) Allowed(offered []string) []string {
	if len(t.Settings.Models) > 0 {
		offered = t.Settings.Models
	}
	if t.Settings.Model == "" {
		return offered
	}
	return append([]string{t.Settings.Model}, slices.DeleteFunc(slices.Clone(offered), func(m string) bool { return m == t.Settings.Model })...)
}

// Model returns the model for a call: that of its "model" property, or else the
// configured one. It is empty for the agent's own choice, and if there is nothing to pick from.
func (t Target) Model(call model.Call, offered []string) (string, error) {
	picked, allowed := Picks(call)[model.ModelSetting], t.Allowed(offered)
	switch {
	case picked == "" || len(allowed) == 0:
		return t.Settings.Model, nil
	case !slices.Contains(allowed, picked):
		return "", badPick("it has no such model, or may not use it", picked, allowed)
	}
	return picked, nil
}

// Folder returns the absolute folder for a call: that of its "cwd" property, or the
// client's own, or else the one that its thread used before, or the configured one.
// With local, the agent is on this machine, and links are followed before a folder is judged.
//
// A local client has any folder, unless the config names some. Another's may be on another
// machine, and some protocols make it name one. So a client's own folder is refused only
// where allow_cwd invites a choice, and otherwise passed over; see [Target.FolderNote].
func (t Target) Folder(call model.Call, before string, local bool) (string, error) {
	home, err := filepath.Abs(string(t.Settings.Cwd))
	if err != nil {
		return "", err
	}
	resolve := func(path string) (string, error) {
		if !filepath.IsAbs(path) {
			path = filepath.Join(home, path)
		}
		if local {
			return filepath.EvalSymlinks(path)
		}
		return filepath.Clean(path), nil
	}
	picked := jsonx.Parse(call.Properties).String("cwd")
	wanted := cmp.Or(picked, call.Cwd, before, home)
	if wanted == home {
		return home, nil
	}
	if local && IsLocal(call) && !t.LimitsFolders() && filepath.IsAbs(wanted) {
		return wanted, nil
	}
	if folder, err := resolve(wanted); err == nil {
		for _, allowed := range append([]config.Path{config.Path(home)}, t.Settings.AllowCwd...) {
			root, errRoot := resolve(string(allowed))
			if below, err := filepath.Rel(root, folder); errRoot == nil && err == nil && filepath.IsLocal(below) {
				return folder, nil
			}
		}
	}
	if picked == "" && (call.Cwd == "" || len(t.Settings.AllowCwd) == 0) {
		return home, nil
	}
	return "", &model.Error{
		Kind: model.Forbidden, Phase: model.PhaseAdmit,
		Detail: "it may work only in its cwd and the folders of allow_cwd", Said: string(jsonx.Quote(wanted)) + " is none of them",
	}
}

// LimitsFolders reports whether the config says where the agent may work.
func (t Target) LimitsFolders() bool { return t.Settings.Cwd != "" || len(t.Settings.AllowCwd) > 0 }

// FolderNote returns the events that tell a local client that the agent works in another folder than the client's.
func (t Target) FolderNote(call model.Call, folder string) []model.ChatEvent {
	if !IsLocal(call) || call.Cwd == "" || call.Cwd == folder || !t.LimitsFolders() {
		return nil
	}
	if resolved, _ := filepath.EvalSymlinks(call.Cwd); resolved == folder {
		return nil
	}
	return Note("folder", "The agent works in "+folder+" and not in "+call.Cwd+", since the bridge's config restricts it with `cwd`. "+
		"To use this folder, add it to `allow_cwd`.")
}

// Note returns a remark of the bridge's as a text of its own in the reply.
func Note(id, text string) []model.ChatEvent {
	id = "agentbridge-" + id
	return []model.ChatEvent{model.TextStart{ID: id}, model.TextDelta{ID: id, Text: "(" + text + ")\n\n"}, model.TextEnd{ID: id}}
}

// Instructions returns a call's system text and context, for an agent that can take them only as words.
func Instructions(call model.Call) string {
	var b strings.Builder
	if call.System != "" {
		b.WriteString("Instructions from the app:\n\n" + call.System + "\n\n")
	}
	for _, item := range call.Context {
		b.WriteString("Context from the app (" + item.Description + "):\n\n" + item.Value + "\n\n")
	}
	return b.String()
}
