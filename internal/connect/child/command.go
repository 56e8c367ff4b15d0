// Package child runs the programs that speak a protocol on their standard input
// and output, and sees to it that they end when the bridge does.
package child

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/rs/zerolog"
)

// A Command is a program to be started, any number of times.
type Command struct {
	// Args are the program and its arguments.
	Args []string
	// Dir is the working folder. Default: the bridge's.
	Dir string
	// Env is laid over the bridge's environment.
	Env map[string]string
	// Secrets name the bridge's variables that the program does not inherit.
	Secrets []string
	// Log gets the program's standard error.
	Log zerolog.Logger
}

var assignment = regexp.MustCompile(`^[A-Za-z_]\w*=`)

// Parse splits a command line as a shell would. Leading NAME=VALUE words go to Env.
// Nothing is expanded but a ~ that begins the program's path.
func Parse(line string) (Command, error) {
	words, err := split(line)
	if err != nil {
		return Command{}, fmt.Errorf("the command line cannot be split: %s", strings.ToLower(err.Error()))
	}
	env := map[string]string{}
	for ; len(words) > 0 && assignment.MatchString(words[0]); words = words[1:] {
		name, value, _ := strings.Cut(words[0], "=")
		env[name] = value
	}
	if len(words) == 0 || words[0] == "" {
		return Command{}, errors.New("the command line names no program")
	}
	if rest, ok := strings.CutPrefix(words[0], "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			words[0] = filepath.Join(home, rest)
		}
	}
	return Command{Args: words, Env: env}, nil
}

// Path finds the program as a shell in Dir with Env would, and returns its absolute path.
func (c Command) Path() (string, error) {
	program := c.Args[0]
	if filepath.Base(program) != program {
		return c.executable(program)
	}
	for _, dir := range filepath.SplitList(searchPath(c.Env, runtime.GOOS)) {
		if path, err := c.executable(filepath.Join(dir, program)); err == nil {
			return path, nil
		}
	}
	return exec.LookPath(program)
}

// searchPath returns the PATH among the variables. Windows takes names in any case, and its own is Path.
func searchPath(env map[string]string, system string) (path string) {
	for _, name := range slices.Sorted(maps.Keys(env)) { // the last wins, as in the program's environment
		if name == "PATH" || system == "windows" && strings.EqualFold(name, "PATH") {
			path = env[name]
		}
	}
	return path
}

func (c Command) executable(path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(c.Dir, path)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return exec.LookPath(path)
}

// ordinary variables are no secrets even if the config refers to them, and few programs work without.
var ordinary = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^(HOME|PATH|PWD|USER|LOGNAME|SHELL|LANG|TZ|TMPDIR|TE?MP|XDG_\w+|USERPROFILE|USERNAME|(LOCAL)?APPDATA|SYSTEMROOT)$`)
})

func (c Command) withholds(name string) bool {
	if strings.HasPrefix(name, "AGENTBRIDGE_") {
		return true
	}
	return slices.ContainsFunc(c.Secrets, func(secret string) bool {
		return secret == name || runtime.GOOS == "windows" && strings.EqualFold(secret, name)
	}) && !ordinary().MatchString(name)
}

// environment returns the program's variables, and what takes the secrets out of
// its words, since Env may pass some on.
func (c Command) environment(inherited []string) (env []string, redactor *strings.Replacer) {
	var secrets []string
	env = make([]string, 0, len(inherited)) // nil would mean all of the bridge's
	for _, variable := range inherited {
		if name, value, _ := strings.Cut(variable, "="); !c.withholds(name) {
			env = append(env, variable)
		} else if len(value) >= shortestSecret {
			secrets = append(secrets, value, "[redacted]")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		env = append(env, name+"="+c.Env[name])
	}
	return env, strings.NewReplacer(secrets...)
}

// shortestSecret keeps values such as "1" and "true" from being redacted everywhere.
const shortestSecret = 6
