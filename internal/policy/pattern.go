package policy

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A pattern is text in which * stands for any text.
type pattern struct {
	text string
	*regexp.Regexp
}

func newPattern(text string) pattern { return compile(text, expression(text, ".*")) }

func compile(text, expression string) pattern {
	return pattern{text, regexp.MustCompile("(?s)^" + expression + "$")}
}

// expression returns the regular expression for a pattern, given that for its *.
func expression(text, star string) string {
	return strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(text, "\uFFFD")), `\*`, star)
}

// newMemberPattern also takes True and FALSE, which YAML has for JSON's true and false.
func newMemberPattern(text string) pattern {
	if lower := strings.ToLower(text); lower == "true" || lower == "false" {
		return pattern{text, regexp.MustCompile("^(" + text + "|" + lower + ")$")}
	}
	return newPattern(text)
}

func (p pattern) matches(text string) bool { return p.MatchString(text) }

var (
	parentStep = regexp.MustCompile(`(^|[/\\\x00])\.\.($|[/\\\x00])`)
	// parentGlob is a step such as .? or .*, which many shells expand to the parent folder.
	parentGlob = regexp.MustCompile(`(^|[/\x00])\.\.?[*?[]`)
)

// contains is matches for a rule that allows. A pattern that names a folder does not allow a path that climbs out of it.
func (p pattern) contains(text string) bool {
	adds := func(step *regexp.Regexp) bool { return step.MatchString(text) && !step.MatchString(p.text) }
	climbs := strings.ContainsAny(p.text, `/\`) && (adds(parentStep) || adds(parentGlob))
	return p.matches(text) && !climbs
}

// touches is matches for a rule that denies or asks. It also takes a path in its shortest form.
func (p pattern) touches(text string) bool { return p.matches(text) || p.matches(path.Clean(text)) }

// gap stands between the words of a command, so that a space in quotes is not taken for the end of one.
const gap = "\x00"

// A commandPattern is written as a command is. A last word of * stands for any further words, or none.
type commandPattern struct {
	// forms is empty if the text is not one plain command. narrow has the same for a rule that allows.
	forms, narrow []pattern
	// head is what comes before the first *.
	head string
}

func newCommandPattern(text string) (p commandPattern) {
	s := script{plain: true}
	s.addLine(strings.TrimSpace(strings.Map(plainSpace, text)), 0)
	if !s.plain || len(s.commands) != 1 {
		return p
	}
	whole := strings.Join(s.commands[0].words, gap)
	p.head, _, _ = strings.Cut(whole, "*")
	p.forms, p.narrow = []pattern{newPattern(whole)}, []pattern{newNarrowPattern(whole)}
	if bare, ok := strings.CutSuffix(whole, gap+"*"); ok {
		p.forms, p.narrow = append(p.forms, newPattern(bare)), append(p.narrow, newNarrowPattern(bare))
	}
	return p
}

// newNarrowPattern keeps the * of an argument that names a folder within its word, or `cat docs/*` would allow `cat docs/a key`.
func newNarrowPattern(text string) pattern {
	words := strings.Split(text, gap)
	for i, word := range words {
		star := ".*"
		if i > 0 && strings.ContainsAny(word, `/\`) {
			star = "[^" + gap + "]*"
		}
		words[i] = expression(word, star)
	}
	return compile(text, strings.Join(words, gap))
}

// plainSpace undoes the no-break spaces of a rule that was pasted from a page.
func plainSpace(r rune) rune {
	if unicode.Is(unicode.Zs, r) {
		return ' '
	}
	return r
}

// contains reports whether the command is certainly one that the pattern stands for.
func (p commandPattern) contains(c command) bool {
	if c.known == 0 || slices.ContainsFunc(c.words, func(word string) bool { return strings.Contains(word, gap) }) {
		return false
	}
	return slices.ContainsFunc(p.narrow, func(form pattern) bool { return form.contains(strings.Join(c.words, gap)) })
}

// touches reports whether the command, or one that it runs, is one that the pattern stands for, with its program in any folder.
func (p commandPattern) touches(c command) fit { return p.touchesAt(c, 0) }

func (p commandPattern) touchesAt(c command, depth int) fit {
	switch {
	case len(p.forms) == 0:
		return no
	case c.unreadable:
		return unknownCommand
	case len(c.words) == 0:
		return no
	}
	best := no
	for _, program := range []string{c.words[0], path.Base(c.words[0])} {
		words := slices.Concat([]string{program}, c.words[1:])
		if slices.ContainsFunc(p.forms, func(form pattern) bool { return form.matches(strings.Join(words, gap)) }) {
			return yes
		}
		if c.known < len(words) {
			start := strings.Join(append(words[:c.known], ""), gap)
			if strings.HasPrefix(p.head, start) || strings.HasPrefix(start, p.head) {
				best = unknownCommand
			}
		}
	}
	for _, inner := range c.inner(depth) {
		best = max(best, p.touchesAt(inner, depth+1))
	}
	return best
}
