package config

import "reflect"

// Given returns the keys that are set for the agent, in the order in which they are declared.
func (a Agent) Given() (keys []string) {
	value := reflect.ValueOf(a)
	for _, field := range settings(value.Type()) {
		if !value.FieldByIndex(field.Index).IsZero() {
			keys = append(keys, field.Tag.Get("yaml"))
		}
	}
	return keys
}

// KeysOf returns the keys of a group of settings.
func KeysOf[Group any]() []string { return keys(reflect.TypeFor[Group]()) }
