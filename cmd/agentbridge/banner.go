package main

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"agentbridge/internal/daemon"
)

// mostNamed is how many agents the banner names.
const mostNamed = 12

// banner says where the bridge is. It gives the routes of one agent, and only the names of the others.
func banner(d *daemon.Daemon, listening net.Addr) string {
	cfg, agents := d.Config(), d.Bridge.Agents()
	local := cfg.Scheme() + "://" + reachable(listening)
	base := strings.TrimRight(string(cfg.PublicURL), "/")
	if base == "" {
		base = local
	}

	var b strings.Builder
	fmt.Fprintf(&b, "agentbridge %s is listening on %s\n", version, local)
	if reachable(listening) != listening.String() {
		b.WriteString("It also listens on every other address of this machine\n")
	}
	fmt.Fprintf(&b, "Conversations are kept in %s\nThe console is at %s/\n", d.Kept, base)
	fmt.Fprintf(&b, "\n%s (%s)\n", agents[0].Name, agents[0].Protocol)
	routes := d.Routes(agents[0].Name)
	for _, kind := range slices.Sorted(maps.Keys(routes)) {
		url := base + routes[kind]
		if kind == "acp" {
			url = "ws" + strings.TrimPrefix(url, "http")
		}
		fmt.Fprintf(&b, "  %-6s %s\n", kind, url)
	}

	var others []string
	for _, agent := range agents[1:min(len(agents), mostNamed)] {
		others = append(others, fmt.Sprintf("%s (%s)", agent.Name, agent.Protocol))
	}
	if len(agents) > mostNamed {
		others = append(others, fmt.Sprintf("and %d more, which the console lists", len(agents)-mostNamed))
	}
	if others != nil {
		fmt.Fprintf(&b, "\nAt the same routes, under their own names: %s\n", strings.Join(others, ", "))
	}
	return b.String() + "\n"
}

// reachable returns an address that a client can call, which 0.0.0.0 and [::] are not.
func reachable(listening net.Addr) string {
	if tcp, ok := listening.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return fmt.Sprint("127.0.0.1:", tcp.Port)
	}
	return listening.String()
}
