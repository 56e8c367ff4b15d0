package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Path is a file or a folder. In a config file, a relative one starts at that file.
type Path string

func (p Path) from(dir string) Path {
	if rest, ok := strings.CutPrefix(string(p)+"/", "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return Path(filepath.Join(home, rest))
		}
	}
	if filepath.IsAbs(string(p)) {
		return p
	}
	return Path(filepath.Join(dir, string(p)))
}

// Schema is a JSON Schema, or any other object, taken as it is written.
type Schema map[string]any

// JSON is any value, as JSON text. It is empty where the key was left out.
type JSON string

// Address is HOST:PORT.
type Address string

func (a Address) check() error {
	_, port, err := net.SplitHostPort(string(a))
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil {
		return fmt.Errorf("%q is not HOST:PORT, such as 127.0.0.1:8787", a)
	}
	return nil
}

// URL is an http or https address, or empty.
type URL string

func (u URL) check() error {
	parsed, err := url.Parse(string(u))
	if u != "" && (err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https") {
		return errors.New("must be a URL that starts with http:// or https://")
	}
	return nil
}

// Origin is a web origin, or * for any.
type Origin string

func (o Origin) check() error {
	parsed, err := url.Parse(string(o))
	if o != "*" && (err != nil || parsed.Scheme == "" || parsed.Host == "" || strings.Trim(parsed.Path, "/") != "") {
		return fmt.Errorf("%q is not an origin such as http://localhost:3000", o)
	}
	return nil
}

// Store is where threads are kept.
type Store string

// InMemory keeps nothing on disk.
const InMemory Store = "memory"

// IsPostgres reports whether the store is the URL of a database.
func (s Store) IsPostgres() bool {
	return strings.HasPrefix(string(s), "postgres://") || strings.HasPrefix(string(s), "postgresql://")
}

func (s Store) check() error {
	if s != "" && s != InMemory && !s.IsPostgres() {
		return errors.New(`must be "memory" or a postgres:// URL, or be left out for the embedded store`)
	}
	return nil
}

func (a Agent) check() error {
	if !strings.Contains(a.Target, ":") {
		return errors.New("needs a target of the form KIND:TARGET, such as agui:http://127.0.0.1:8000/")
	}
	for name, value := range a.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("the header %q has a character that HTTP does not allow, such as a line break", name)
		}
	}
	return nil
}

func (t Tool) check() error {
	if t.Name == "" {
		return errors.New("needs a name")
	}
	return nil
}

func (r Rule) check() error {
	if r.Action == "" || r.Tool == "" && r.Kind == "" && len(r.Command)+len(r.Input)+len(r.Principals) == 0 {
		return errors.New("needs an action, and a tool or a kind, a command, an input or principals")
	}
	return nil
}

var agentName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// Check finds the mistakes that flags can make, and those that span settings.
func (c *Config) Check() error {
	var mistakes []error
	note := func(where string, err error) {
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s: %w", where, err))
		}
	}
	note("--listen", c.Listen.check())
	note("--public-url", c.PublicURL.check())
	note("--store", c.Store.check())
	note("--on-disconnect", Choose(c.OnDisconnect, string(c.OnDisconnect)))
	note("--log-level", Choose(c.LogLevel, string(c.LogLevel)))
	c.checkAuth(note)
	for _, origin := range c.AllowOrigins {
		note("--allow-origin", origin.check())
	}
	for name, agent := range c.Agents {
		note(agent.Where, agent.check())
		if !agentName.MatchString(name) {
			note(agent.Where, fmt.Errorf("%q cannot be an agent's name, which is part of its URLs: use letters, digits, dots, dashes and underscores", name))
		}
	}
	return errors.Join(mistakes...)
}

// SetAgent takes the value of --agent. An agent that the file has keeps its other settings.
func (c *Config) SetAgent(flag string) error {
	name, target, ok := strings.Cut(flag, "=")
	if !ok || strings.Contains(name, ":") {
		return errors.New("--agent takes NAME=KIND:TARGET, such as helper=agui:http://127.0.0.1:8000/")
	}
	if c.Agents == nil {
		c.Agents = map[string]Agent{}
	}
	agent := c.Agents[name]
	agent.Target, agent.Where = target, "--agent "+name
	c.Agents[name] = agent
	return nil
}
