package policy

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A script is the commands of a command line, wherever they stand in it.
type script struct {
	commands []command
	// plain says that it is only commands, joined by pipes and lists: nothing is substituted, redirected or set.
	plain bool
}

// A command is a program and its arguments, without their quotes.
type command struct {
	words []string
	// known counts the first words, whose values do not depend on a variable or a folder's content.
	known int
	// unreadable says that it could be anything.
	unreadable bool
}

const (
	// These bound the work for one call. What is beyond them is unreadable.
	longestLine  = 64 << 10
	mostCommands = 500
	deepestShell = 4
	mostWrapped  = 64
)

func (s *script) giveUp() { s.commands, s.plain = append(s.commands, command{unreadable: true}), false }

func (s *script) addLine(line string, depth int) {
	if len(line) > longestLine || depth > deepestShell {
		s.giveUp()
		return
	}
	// Shells differ on these: a carriage return is a space to the parser, and a letter to bash.
	if strings.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
		s.giveUp()
	}
	// A shell runs the commands that come before a mistake.
	for statement, err := range syntax.NewParser(syntax.KeepComments(true)).StmtsSeq(strings.NewReader(line)) {
		if err != nil {
			s.giveUp()
			return
		}
		syntax.Walk(statement, func(node syntax.Node) bool {
			if len(s.commands) >= mostCommands {
				return false
			}
			if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
				s.addCommand(s.readWords(call.Args, line), depth)
			}
			s.plain = s.plain && isPlain(node)
			return true
		})
		if len(s.commands) >= mostCommands {
			s.giveUp()
			return
		}
	}
}

func isPlain(node syntax.Node) bool {
	switch n := node.(type) {
	case nil, *syntax.CallExpr, *syntax.Word, *syntax.Lit, *syntax.Subshell, *syntax.Block:
		return true
	case *syntax.Stmt:
		return !n.Background && !n.Coprocess
	case *syntax.BinaryCmd:
		return n.Op != syntax.PipeAll
	case *syntax.SglQuoted:
		return !n.Dollar
	case *syntax.DblQuoted:
		return !n.Dollar
	default:
		return false
	}
}

func (s *script) readWords(args []*syntax.Word, line string) command {
	c := command{known: len(args)}
	for i, word := range args {
		text, literal := unquote(word)
		if !literal {
			text, s.plain = line[word.Pos().Offset():word.End().Offset()], false
		}
		if !literal || isGlob(word) {
			c.known = min(c.known, i)
		}
		c.words = append(c.words, text)
	}
	return c
}

// unquote returns the value of a word in which nothing is substituted.
func unquote(word *syntax.Word) (text string, literal bool) {
	literal = !syntax.SplitBraces(&syntax.Word{Parts: slices.Clone(word.Parts)}) || !strings.ContainsAny(unquoted(word), ",.")
	syntax.Walk(word, func(node syntax.Node) bool {
		literal = literal && isPlain(node)
		return literal
	})
	if !literal {
		return "", false
	}
	// An empty quote in front keeps a tilde as it is written.
	fields, err := expand.Fields(new(expand.Config), &syntax.Word{Parts: append([]syntax.WordPart{new(syntax.SglQuoted)}, word.Parts...)})
	return strings.Join(fields, " "), err == nil && len(fields) == 1
}

// unquoted returns the parts of a word that stand outside quotes.
func unquoted(word *syntax.Word) (text string) {
	for _, part := range word.Parts {
		if lit, ok := part.(*syntax.Lit); ok {
			text += lit.Value
		}
	}
	return text
}

func isGlob(word *syntax.Word) bool {
	text := unquoted(word)
	return strings.ContainsAny(text, "*?") || strings.Contains(text, "[") && strings.Contains(text, "]")
}

var (
	// systemShell is one that is certainly a shell, and so may be looked through for a rule that allows.
	systemShell = regexp.MustCompile(`^((/usr)?/bin/)?(ba|z|da)?sh$`)
	anyShell    = regexp.MustCompile(`^(ba|z|da|k|a|fi)?sh$`)
	// wrappers run a command that stands among their arguments.
	wrappers = []string{
		"builtin", "busybox", "command", "doas", "env", "exec", "find", "flock", "ionice", "nice", "nohup",
		"setsid", "stdbuf", "sudo", "time", "timeout", "watch", "xargs",
	}
)

// addCommand adds the script of `sh -c SCRIPT` in its place, since that is how Codex and others send every command.
func (s *script) addCommand(c command, depth int) {
	words := c.words
	if len(words) == 3 && c.known == 3 && systemShell.MatchString(words[0]) && (words[1] == "-c" || words[1] == "-lc") {
		s.addLine(words[2], depth+1)
		return
	}
	s.commands = append(s.commands, c)
}

// inner returns the commands that c may run in its turn, as far as that can be seen.
func (c command) inner(depth int) []command {
	var found script
	switch program := path.Base(c.words[0]); {
	case program == "eval" || anyShell.MatchString(program):
		if c.known < len(c.words) || len(c.words) == 1 { // a shell with no arguments reads its input
			found.giveUp()
		}
		if program == "eval" {
			found.addLine(strings.Join(c.words[1:], " "), depth+1)
		} else if i := slices.IndexFunc(c.words, isScriptFlag); i > 0 {
			for _, line := range c.words[i+1:] {
				found.addLine(line, depth+1)
			}
		}
	case slices.Contains(wrappers, program):
		if len(c.words) > mostWrapped {
			found.giveUp()
			break
		}
		for i := 1; i < len(c.words); i++ {
			wrapped := command{words: c.words[i:], known: max(c.known-i, 0)}
			// Those of a wrapper within are among these already.
			if !slices.Contains(wrappers, path.Base(wrapped.words[0])) {
				found.commands = append(found.commands, wrapped)
			}
		}
	}
	return found.commands
}

func isScriptFlag(word string) bool {
	return strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--") && strings.Contains(word, "c")
}
