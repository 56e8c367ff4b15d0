package config

import "slices"

// Framework is the settings for the habits of the framework that an agent was built with.
type Framework struct {
	// Dialect names the framework, or is none to go by the protocol alone. Default auto: it is recognised.
	Dialect string `yaml:"dialect"`
	// ApproveWith and RefuseWith make an interrupt that has no type an approval, and are its answers. Default: none.
	// Where only one is given, the other is true or false.
	ApproveWith JSON `yaml:"approve_with"`
	RefuseWith  JSON `yaml:"refuse_with"`
	// Drop lists what of an AG-UI agent's stream is neither stored nor sent to clients. Default: nothing.
	Drop []Droppable `yaml:"drop"`
}

// Droppable is a part of an agent's stream that few clients need.
type Droppable string

// The values of Droppable.
const (
	RawEvents Droppable = "raw"
	State     Droppable = "state"
)

// Choices lists the values.
func (Droppable) Choices() []string { return []string{string(RawEvents), string(State)} }

// Drops reports whether Drop lists a part.
func (f Framework) Drops(part Droppable) bool { return slices.Contains(f.Drop, part) }
