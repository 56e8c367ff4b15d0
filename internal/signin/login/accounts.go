// Package login signs the bridge in to the agents and MCP servers that it calls:
// it gets OAuth tokens, keeps them, refreshes them and puts them on requests.
package login

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"agentbridge/internal/config"
	"agentbridge/internal/signin/discovery"
)

// Accounts are the sign-ins of one config. The nil value has none.
type Accounts struct {
	vault vault
	// flags are what the login command needs to see the same config.
	flags  string
	log    zerolog.Logger
	byName sync.Map
}

// NewAccounts touches neither the disk nor the keyring.
func NewAccounts(cfg config.Config, log zerolog.Logger) *Accounts {
	s := &Accounts{vault: newVault(string(cfg.Logins)), log: log}
	if cfg.File != "" {
		s.flags += " --config " + quote(cfg.File)
	}
	if cfg.Logins != "" {
		s.flags += " --logins " + quote(string(cfg.Logins))
	}
	return s
}

// Add returns the account for a server, which `agentbridge login` knows by name.
// Of the settings it reads the target, the headers and oauth. A login holds for one
// name at one address, so its token does not follow a name that is given another.
func (s *Accounts) Add(name string, address *url.URL, settings config.Agent) *Account {
	if s == nil {
		return nil
	}
	plain := discovery.Origin(address) + address.EscapedPath()
	digest := sha256.Sum256([]byte(strings.TrimRight(plain, "/")))
	kind, given, _ := strings.Cut(settings.Target, ":")
	a := &Account{
		url: address, plain: plain, hasCard: kind == "a2a", header: http.Header{}, configured: settings.OAuth != nil,
		vault: s.vault, key: fmt.Sprintf("%s@%x", url.QueryEscape(name), digest[:6]), log: s.log.With().Str("agent", name).Logger(),
		command: "agentbridge login " + name + s.flags, turn: make(chan struct{}, 1),
	}
	if a.configured {
		a.settings = *settings.OAuth
	}
	if strings.HasPrefix(settings.Where, "--agent") {
		target := kind + ":" + plain                           // a query or a password may be a secret
		if strings.HasPrefix(strings.TrimSpace(given), "ws") { // the address is that of its handshake
			target = kind + ":ws" + strings.TrimPrefix(plain, "http")
		}
		if _, tool, ok := strings.Cut(settings.Target, "#"); ok {
			target += "#" + tool
		}
		a.command += " --agent " + quote(name+"="+target)
	}
	for header, value := range settings.Headers {
		a.header.Set(header, value)
	}
	a.forwards = len(settings.ForwardHeaders) > 0
	known, _ := s.byName.LoadOrStore(name, a)
	if known := known.(*Account); known.key == a.key {
		return known
	}
	return a
}

// Get returns the account that was first added under a name, or nil.
func (s *Accounts) Get(name string) *Account {
	known, _ := s.byName.Load(name)
	account, _ := known.(*Account)
	return account
}

var safeWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// quote makes one word of a shell's command line.
func quote(word string) string {
	if safeWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
