package config

import (
	"reflect"
	"slices"
)

// fixed are the keys that a reload does not change.
var fixed = []string{
	"listen", "public_url", "tls_cert", "tls_key", "no_auth", "token_file", "issuer", "audience", "logins",
	"data", "store", "sync", "retention", "audit_retention", "capture", "log_level", "limits", "push_key",
}

// KeepFixed takes the settings that need a restart from the running config, and
// returns the keys of those that differed. A variable that was a secret stays one.
func (c *Config) KeepFixed(running *Config) (differed []string) {
	own, others := fields(reflect.ValueOf(c).Elem()), fields(reflect.ValueOf(running).Elem())
	for _, key := range fixed {
		if !own[key].Equal(others[key]) {
			own[key].Set(others[key])
			differed = append(differed, key)
		}
	}
	c.Secrets = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.Secrets, running.Secrets))))
	return differed
}
