package opencode

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"

	"agentbridge/internal/agents/coding"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

var _ model.SessionAgent = project{}

// in returns the project for a call's folder, and the call's checkpoint.
func (p project) in(call model.Call) (project, coding.Checkpoint, error) {
	host := p.endpoint.URL.Hostname()
	at, err := coding.Resume(p.target, call, host == "localhost" || net.ParseIP(host).IsLoopback())
	if home, _ := p.target.Folder(model.Call{}, "", false); p.target.Settings.Cwd != "" || at.Cwd != home || codec.IsLocal(call) && at.Cwd == call.Cwd {
		p.folder = at.Cwd
	}
	return p, at, err
}

// A catalogue is the server's config and its models, each named PROVIDER/MODEL.
type catalogue struct {
	config *jsonx.Object
	// names has the server's default first.
	names    []string
	variants map[string][]string
}

func (p project) catalogue(ctx context.Context) (c catalogue, err error) {
	if c.config, err = p.call(ctx, http.MethodGet, nil, "config"); err != nil {
		return c, err
	}
	list, err := p.call(ctx, http.MethodGet, nil, "config", "providers")
	if err != nil {
		return c, err
	}
	own := c.config.String("model")
	c.variants = map[string][]string{}
	for _, provider := range list.Objects("providers") {
		id := provider.String("id")
		var models map[string]struct {
			Variants map[string]model.JSON `json:"variants"`
		}
		_ = jsonx.Unmarshal(provider.Peek("models"), &models) // what cannot be read offers none
		for _, name := range slices.Sorted(maps.Keys(models)) {
			c.names, c.variants[id+"/"+name] = append(c.names, id+"/"+name), slices.Sorted(maps.Keys(models[name].Variants))
		}
		if name := list.Object("default").String(id); name != "" {
			own = cmp.Or(own, id+"/"+name)
		}
	}
	c.names = coding.First(own, c.names)
	return c, nil
}

// Session has OpenCode's primary agents for its modes, and a model's variants for its levels of effort.
func (p project) Session(ctx context.Context, call model.Call) (offer model.Session, err error) {
	if p, _, err = p.in(call); err != nil {
		return offer, err
	}
	c, err := p.catalogue(ctx)
	if err != nil {
		return offer, err
	}
	agents, err := p.read(ctx, http.MethodGet, nil, "agent")
	if err != nil {
		return offer, err
	}
	commands, err := p.read(ctx, http.MethodGet, nil, "command")
	if err != nil {
		return offer, err
	}
	modes := codec.NewSetting(model.ModeSetting, nil)
	for _, agent := range jsonx.Objects(agents) {
		if name := agent.String("name"); agent.String("mode") != "subagent" && !agent.Bool("hidden") {
			modes.Choices = append(modes.Choices, model.Choice{Value: name, Name: name, Description: agent.String("description")})
			modes.Value = cmp.Or(modes.Value, c.config.String("default_agent"), name)
		}
	}
	models := codec.NewSetting(model.ModelSetting, c.names)
	offer.Settings = []model.Setting{modes, models}
	if variants := c.variants[cmp.Or(codec.Picks(call)[model.ModelSetting], p.target.Settings.Model, models.Value)]; len(variants) > 0 {
		offer.Settings = append(offer.Settings, coding.Effort(coding.First("default", variants)))
	}
	for _, command := range jsonx.Objects(commands) {
		offer.Commands = append(offer.Commands, model.Command{Name: command.String("name"), Description: command.String("description")})
	}
	return coding.Limit(p.target, call, offer), nil
}

// promptBody returns the request for a call, which is a command's if the choice has one.
func (p project) promptBody(choice coding.Choice, parts [][]byte, name string) []byte {
	b := jsonx.Open(nil).Optional("agent", cmp.Or(choice.Picks[model.ModeSetting], p.target.Settings.Mode)).Optional("variant", choice.Picks[coding.EffortSetting])
	if choice.Command != "" {
		argument, files := choice.Argument, [][]byte{}
		for _, part := range parts[1:] {
			if o := jsonx.Parse(part); o.String("type") == "file" {
				files = append(files, part)
			} else {
				argument += "\n\n" + o.String("text")
			}
		}
		return b.String("command", choice.Command).String("arguments", argument).Optional("model", name).Array("parts", files).Close()
	}
	if provider, name, _ := strings.Cut(name, "/"); provider != "" {
		b = b.Raw("model", jsonx.Open(nil).String("providerID", provider).String("modelID", name).Close())
	}
	return b.Array("parts", parts).Close()
}

func (p project) Forget(ctx context.Context, call model.Call) error {
	at := coding.Deleted(call)
	if at.Session == "" {
		return nil
	}
	if home, _ := p.target.Folder(model.Call{}, "", false); p.target.Settings.Cwd != "" || at.Cwd != home {
		p.folder = at.Cwd
	}
	if _, err := p.call(ctx, http.MethodDelete, nil, "session", at.Session); !codec.RefusedWith(err, http.StatusNotFound) {
		return err
	}
	return nil
}
