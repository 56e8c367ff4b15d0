// Package config reads and checks the settings of a bridge. Each field is
// documented here, with its default; its YAML name is the key in the file.
package config

import (
	"cmp"
	"time"
)

// Config is a whole configuration.
type Config struct {
	// File is where the config was read from, if it was.
	File string `yaml:"-"`
	// Listen is the address to serve on. Default 127.0.0.1:8787.
	Listen Address `yaml:"listen"`
	// PublicURL is how clients reach the bridge. Default: taken from each request.
	PublicURL URL `yaml:"public_url"`
	// AllowHosts are Host headers to answer to, beside loopback and the public URL's.
	AllowHosts []string `yaml:"allow_hosts"`
	// AllowOrigins are web origins that may call the bridge, beside its own.
	AllowOrigins []Origin `yaml:"allow_origins"`
	// PushHosts are the hosts, as NAME or NAME:PORT, that A2A push notifications may go to. Default: none.
	PushHosts []string `yaml:"push_hosts"`
	// PushKey is the secret that stored push notification configs are encrypted with. Replicas need the same one.
	// Default: a random one, in the data folder.
	PushKey string `yaml:"push_key"`
	// NoAuth allows an address that is not loopback with no authentication.
	NoAuth bool `yaml:"no_auth"`
	// TokenFile has bearer tokens, one PRINCIPAL TOKEN pair a line. Default: none.
	TokenFile Path `yaml:"token_file"`
	// Issuer is the OAuth server whose access tokens are accepted. Default: none.
	Issuer URL `yaml:"issuer"`
	// Audience is whom those tokens must be for. Default: the public URL.
	Audience string `yaml:"audience"`
	// CloseOnExpiry ends a token's streams, WebSockets and MCP sessions when it expires. Default false.
	CloseOnExpiry bool `yaml:"close_on_expiry"`
	// Scopes are what clients are told to ask the issuer for, beside those that agents allow.
	Scopes []Scope `yaml:"scopes"`
	// PrincipalHeader names the user, in a request from one of Proxies. Default: none.
	PrincipalHeader string `yaml:"principal_header"`
	// Proxies are the principals that may speak for any user. Default: none.
	Proxies []string `yaml:"proxies"`
	// Operators may read everyone's audit trail and usage, and stop or erase anyone's threads. Default: none.
	Operators []string `yaml:"operators"`
	// ConsoleClientID is the public client at Issuer that the console signs in with. Default: it asks for a token.
	ConsoleClientID string `yaml:"console_client_id"`
	// ResourceParameter is how the console names the bridge to Issuer: resource, audience or none. Default resource.
	ResourceParameter ResourceParameter `yaml:"resource_parameter"`
	// TLSCert and TLSKey are the PEM files to serve TLS with. Default: plain HTTP.
	TLSCert Path `yaml:"tls_cert"`
	TLSKey  Path `yaml:"tls_key"`
	// Logins is a folder for the tokens of agents. Default: the system keyring, or else the user's config folder.
	Logins Path `yaml:"logins"`

	// Data is the folder of the embedded store. Default: the user's state folder.
	Data Path `yaml:"data"`
	// Store is "memory" to keep nothing on disk, or a postgres:// URL, which is a secret. Default: the embedded store.
	Store Store `yaml:"store"`
	// Sync makes commits survive a power cut, not only a killed process. Default false.
	Sync bool `yaml:"sync"`
	// Retention is how long a thread is kept after its last use. Default 30d.
	Retention Duration `yaml:"retention"`
	// AuditRetention is how long the audit trail and the sums of usage are kept. Default 365d.
	AuditRetention Duration `yaml:"audit_retention"`
	// Notify are told when an ask opens, and when a run that nobody follows ends. Default: none.
	Notify []Recipient `yaml:"notify"`

	// OnDisconnect is what becomes of a run whose AI SDK or AG-UI client leaves. Default cancel.
	OnDisconnect OnDisconnect `yaml:"on_disconnect"`
	// ReplayTime is how long after its end a reply that was sent whole is sent again to
	// an AI SDK client that resumes. Default: it is not.
	ReplayTime Duration `yaml:"replay_time"`
	// KeepAlive is how long a stream may be quiet before a comment is sent. Default 15s.
	KeepAlive Duration `yaml:"keep_alive"`
	// ShutdownGrace is how long runs may go on after SIGTERM. Default 25s.
	ShutdownGrace Duration `yaml:"shutdown_grace"`
	// MCPWait is how long an MCP call runs before it returns what it has. Default 50s.
	MCPWait Duration `yaml:"mcp_wait"`
	// Capture keeps the frames of the latest runs in memory, for the console's inspector. Default false.
	Capture bool `yaml:"capture"`
	// LogLevel is the least severe level that is logged. Default info.
	LogLevel LogLevel `yaml:"log_level"`

	Limits Limits `yaml:"limits"`
	// Agents are served by name. Default: the demo agent.
	Agents map[string]Agent `yaml:"agents"`

	// Secrets names the environment variables that the settings use. No child process inherits them.
	Secrets []string `yaml:"-"`
}

// Agent is the settings of one agent.
type Agent struct {
	// Where is the place in the file, or the flag, that named the agent.
	Where string `yaml:"-"`
	// TokenFile, which a flag names, is read for each request, so that a token can be renewed with no restart.
	TokenFile string `yaml:"-"`
	// Target is KIND:TARGET, as after the equals sign of --agent.
	Target string `yaml:"target"`
	// Description is what clients are told of the agent. Default: its own.
	Description string `yaml:"description"`
	// Headers are sent with every request to the agent. Their values are secrets.
	Headers map[string]string `yaml:"headers"`
	// ForwardHeaders names the caller's headers that are passed on. Default: none.
	ForwardHeaders []string `yaml:"forward_headers"`
	// OAuth says how to sign in to the agent. Default: as it says, once `agentbridge login` is run.
	OAuth *OAuth `yaml:"oauth"`
	// Allow says who may use the agent. Default: everyone who has signed in.
	Allow *Access `yaml:"allow"`
	// Approvals is "text" to ask in words, for apps with no approval UI. Default native.
	Approvals Approvals `yaml:"approvals"`
	// ModelApprovals lets the model of an MCP host that cannot ask its user answer approvals. Default false.
	ModelApprovals bool `yaml:"model_approvals"`
	// A2UI is what a client that does not say is taken to draw: 1.0, 0.9 or markdown. Default: it gets both a surface and its Markdown.
	A2UI A2UI `yaml:"a2ui"`
	// ClientTools are offered to the agent for a client that names no tools of its own.
	ClientTools []Tool `yaml:"client_tools"`
	// OnDisconnect overrides the bridge's setting.
	OnDisconnect OnDisconnect `yaml:"on_disconnect"`
	// Policy decides the approvals that the agent asks for. The first rule that
	// matches counts. Default: ask the user.
	Policy []Rule `yaml:"policy"`
	// ShareAlways lets a signed-in user's "always allow" hold in an agent that others use too. Default false.
	ShareAlways bool `yaml:"share_always"`
	// Isolate gives each principal, or each thread, a process of its own. Default: all share one.
	Isolate Isolate `yaml:"isolate"`
	// MaxProcesses bounds those that isolate keeps at once. Default 32.
	MaxProcesses int `yaml:"max_processes"`
	// MaxProcessesPerPrincipal bounds those of one signed-in principal. Default 8.
	MaxProcessesPerPrincipal int `yaml:"max_processes_per_principal"`

	// Argument is the argument of an MCP tool that takes the user's text. Default: its one required string.
	Argument string `yaml:"argument"`
	// ThreadArgument is the argument of an MCP tool that takes an id for the conversation. Default: none.
	ThreadArgument string `yaml:"thread_argument"`
	// Arguments are given to an MCP tool in every call.
	Arguments Schema `yaml:"arguments"`

	// QuietTime is how long an AgentUI backend must send nothing for its turn to end. Default 2s.
	QuietTime Duration `yaml:"quiet_time"`
	// MessageAction names the AgentUI action that takes the user's text, in the member Argument. Default chat.send and message.
	MessageAction string `yaml:"message_action"`
	// Components are A2UI components by AgentUI node type, with "$NAME" for a prop. Default: a plain card.
	Components map[string]Schema `yaml:"components"`

	// Cwd is the folder that the agent works in. Default: the bridge's.
	Cwd Path `yaml:"cwd"`
	// AllowCwd are further folders that a client may choose, with all below them. Default: none.
	AllowCwd []Path `yaml:"allow_cwd"`
	// Env is laid over the environment of the agent's process. Its values are secrets.
	Env map[string]string `yaml:"env"`
	// IdleTimeout is how long the agent's process or connection is kept with no run. Default 10m.
	IdleTimeout Duration `yaml:"idle_timeout"`
	// Mode is the id of the mode that a session is put in. Default: the agent's own.
	Mode string `yaml:"mode"`
	// Modes are those that a client on the network may pick, beside Mode. Default: none.
	Modes []string `yaml:"modes"`
	// Extensions are the extension methods of an ACP agent that a client on the network may call. In a name, * stands for any text. Default: none.
	Extensions []string `yaml:"extensions"`
	// Model is used unless a request picks another. Default: the agent's own.
	Model string `yaml:"model"`
	// Models are those that a request may pick, beside Model. Default: all that the agent offers.
	Models []string `yaml:"models"`
	// AuthMethod is the id of the way to sign in, for an ACP agent that asks for that.
	// Default: its only way, or the one that takes an API key from its environment.
	AuthMethod string `yaml:"auth_method"`
	// MCPServers are given to each of the agent's sessions, by name.
	MCPServers map[string]MCPServer `yaml:"mcp_servers"`

	Framework   `yaml:",inline"`
	ModelBacked `yaml:",inline"`
	MCPSessions `yaml:",inline"`
}

// Outlives reports whether an agent's runs go on when their client leaves.
func (c *Config) Outlives(agent string) bool {
	return cmp.Or(c.Agents[agent].OnDisconnect, c.OnDisconnect) == Continue
}

// Idle is IdleTimeout, or its default.
func (a Agent) Idle() time.Duration { return cmp.Or(a.IdleTimeout.Std(), 10*time.Minute) }

// Tool declares a tool that the client runs.
type Tool struct {
	Name        string `yaml:"name"`
	Description string `yaml:"description"`
	// Parameters is a JSON Schema. Default: an object with any members.
	Parameters Schema `yaml:"parameters"`
}

// Rule is one rule of a policy. It matches a call that fits all that it names.
type Rule struct {
	// Tool is a name, in which * stands for any text.
	Tool string `yaml:"tool"`
	// Kind is the sort of action, as the agent states it.
	Kind ToolKind `yaml:"kind"`
	// Command has patterns for one command of a shell's line, such as "git log *".
	Command []string `yaml:"command"`
	// Input has a pattern for each member of the call's input that it names.
	Input map[string]string `yaml:"input"`
	// Principals are those whose calls it is for. Default: everyone.
	Principals []string `yaml:"principals"`
	Action     Action   `yaml:"action"`
}

// Limits bound what one client or agent can cost.
type Limits struct {
	// RequestSize bounds a client's request. Default 64MiB.
	RequestSize Size `yaml:"request_size"`
	// JSONDepth bounds the nesting of a client's request. Default 200.
	JSONDepth int `yaml:"json_depth"`
	// EventSize bounds one event or line from an agent. Default 64MiB.
	EventSize Size `yaml:"event_size"`
	// RunSize bounds all that an agent sends in one run. Default 256MiB.
	RunSize Size `yaml:"run_size"`
	// Runs bounds the runs in progress. Default 10000.
	Runs int `yaml:"runs"`
	// RunsPerPrincipal bounds those of one signed-in principal. Default 1000.
	RunsPerPrincipal int `yaml:"runs_per_principal"`
	// Requests bounds the requests in progress. Default 20000.
	Requests int `yaml:"requests"`
	// RequestsPerPrincipal bounds those of one signed-in principal. Default 2000.
	RequestsPerPrincipal int `yaml:"requests_per_principal"`
	// TokensPerPrincipalPerDay is how many tokens a principal may use in a day, in UTC. Default: any number.
	TokensPerPrincipalPerDay int `yaml:"tokens_per_principal_per_day"`
	// Queue bounds the messages that wait in one thread. Default 32.
	Queue int `yaml:"queue"`
	// FirstByte is how long an agent may take to begin its reply. Default 5m.
	FirstByte Duration `yaml:"first_byte"`
	// Silence is how long a running agent may send no event. Default 30m.
	Silence Duration `yaml:"silence"`
	// AskLife is how long an ask stays open. Default 7d.
	AskLife Duration `yaml:"ask_life"`
	// HeaderTime is how long a client may take to send its headers. Default 10s.
	HeaderTime Duration `yaml:"header_time"`
	// StallTime is how long a client may send nothing of its request's body, or read nothing of its reply. Default 30s.
	StallTime Duration `yaml:"stall_time"`
	// Memory bounds all bytes in flight in the process. Default: three quarters of the cgroup's limit, or else 768MiB.
	Memory Size `yaml:"memory"`
}

const day = Duration(24 * time.Hour)

// Default returns the settings that hold where a file or a flag says nothing.
func Default() Config {
	return Config{
		Listen:         "127.0.0.1:8787",
		Retention:      30 * day,
		AuditRetention: 365 * day,
		OnDisconnect:   Cancel,
		KeepAlive:      Duration(15 * time.Second),
		ShutdownGrace:  Duration(25 * time.Second),
		MCPWait:        Duration(50 * time.Second),
		LogLevel:       "info",
		Limits: Limits{
			RequestSize:          64 << 20,
			JSONDepth:            200,
			EventSize:            64 << 20,
			RunSize:              256 << 20,
			Runs:                 10000,
			RunsPerPrincipal:     1000,
			Requests:             20000,
			RequestsPerPrincipal: 2000,
			Queue:                32,
			FirstByte:            Duration(5 * time.Minute),
			Silence:              Duration(30 * time.Minute),
			AskLife:              7 * day,
			HeaderTime:           Duration(10 * time.Second),
			StallTime:            Duration(30 * time.Second),
		},
	}
}
