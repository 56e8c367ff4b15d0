package codec

import "slices"

// These are the keys that come with a way to reach an agent, for [Codec.Keys].
var (
	// EndpointKeys are read by [Target.Endpoint].
	EndpointKeys = []string{"headers", "forward_headers", "oauth"}
	// ProcessKeys are read for an agent that is started by [Target.Command], and stopped when it is idle.
	ProcessKeys = []string{"cwd", "env", "idle_timeout"}
	// ChoiceKeys are read by [Target.Model] and [Target.Folder], and by the agents that call those.
	ChoiceKeys = []string{"model", "models", "mode", "modes", "cwd", "allow_cwd"}
)

// Ignores returns those of the given keys that other kinds read and c does not.
// A key that no kind lists is the bridge's own, and applies to every agent.
func (c Codec) Ignores(given []string, all []Codec) (ignored []string) {
	for _, key := range given {
		reads := func(other Codec) bool { return slices.Contains(other.Keys, key) }
		if !reads(c) && slices.ContainsFunc(all, reads) {
			ignored = append(ignored, key)
		}
	}
	return ignored
}
