package isolate

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
)

const (
	principalMark = "{principal}"
	threadMark    = "{thread}"
)

var (
	plainName = regexp.MustCompile(`^[a-z0-9]+([_-][a-z0-9]+)*$`)
	// deviceName cannot be that of a folder on Windows.
	deviceName = regexp.MustCompile(`^(con|prn|aux|nul|com\d|lpt\d)$`)
	notPlain   = regexp.MustCompile(`[^a-z0-9]+`)
)

const (
	longestPlain = 64
	longestHint  = 24
)

// safeName returns a word that is safe in a path, a shell's line and the name of a branch or a container. No two
// names get the same one, even where case is ignored: only a name that had to be changed has two dashes in a row.
func safeName(name string) string {
	if len(name) <= longestPlain && plainName.MatchString(name) && !deviceName.MatchString(name) {
		return name
	}
	if name == "" {
		return "no--name"
	}
	hint := notPlain.ReplaceAllString(strings.ToLower(name), "-")
	hint = strings.Trim(hint[:min(len(hint), longestHint)], "-")
	if hint == "" {
		hint = "x"
	}
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s--%x", hint, digest[:16])
}

// An owner is whom a process is for. thread is empty for one that serves no single thread.
type owner struct{ principal, thread string }

// fill returns the target with the owner's names in its settings.
func (o owner) fill(target codec.Target) codec.Target {
	thread := safeName(o.thread)
	if o.thread == "" {
		thread = "no--thread-" + safeName(o.principal)
	}
	fill := strings.NewReplacer(principalMark, safeName(o.principal), threadMark, thread).Replace
	target.Address, target.Settings = fill(target.Address), mapTexts(target.Settings, fill)
	if o.principal != "" {
		target.Log = target.Log.With().Str("principal", o.principal).Logger()
	}
	return target
}

// mapTexts returns a copy of the settings in which each text that may hold a name has passed through change.
func mapTexts(settings config.Agent, change func(string) string) config.Agent {
	values := func(given map[string]string) map[string]string {
		changed := maps.Clone(given)
		for name, value := range given {
			changed[name] = change(value)
		}
		return changed
	}
	settings.Target, settings.Cwd, settings.Env = change(settings.Target), config.Path(change(string(settings.Cwd))), values(settings.Env)
	settings.AllowCwd = slices.Clone(settings.AllowCwd)
	for i, folder := range settings.AllowCwd {
		settings.AllowCwd[i] = config.Path(change(string(folder)))
	}
	settings.MCPServers = maps.Clone(settings.MCPServers)
	for name, server := range settings.MCPServers {
		server.Command, server.Env = change(server.Command), values(server.Env)
		settings.MCPServers[name] = server
	}
	return settings
}

func mentions(settings config.Agent, mark string) (found bool) {
	mapTexts(settings, func(text string) string {
		found = found || strings.Contains(text, mark)
		return text
	})
	return found
}
