package config

// Framework is the settings for the habits of the framework that an agent was built with.
type Framework struct {
	// Dialect names the framework, or is none to go by the protocol alone. Default auto: it is recognised.
	Dialect string `yaml:"dialect"`
	// ApproveWith and RefuseWith make an interrupt that has no type an approval, and are its answers. Default: none.
	ApproveWith JSON `yaml:"approve_with"`
	RefuseWith  JSON `yaml:"refuse_with"`
}
