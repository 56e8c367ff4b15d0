package ollama

import (
	"cmp"
	"net"
	"strings"
)

// address returns the URL that a value of OLLAMA_HOST stands for in Ollama's own tools.
// Any of its scheme, host and port may be missing.
func address(variable string) string {
	variable = strings.Trim(variable, "\"' \t\n")
	if variable == "ollama.com" {
		return "https://ollama.com"
	}
	if strings.Contains(variable, "://") {
		return variable
	}
	authority, path, _ := strings.Cut(variable, "/")
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		host = strings.Trim(authority, "[]")
	}
	return strings.TrimRight("http://"+net.JoinHostPort(cmp.Or(host, "127.0.0.1"), cmp.Or(port, "11434"))+"/"+path, "/")
}
