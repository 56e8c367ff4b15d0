package a2a

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Some agents stream their answer as the messages of a working task, and others say there
// what they are doing. A2A marks neither, so the form of the text has to tell them apart.

// progressActivity is the type of the activity that shows the latest line of progress.
const progressActivity = "progress"

// progress is the latest line, for as long as it may yet turn out to begin the answer.
type progress struct{ text, messageID string }

var (
	trailsOff = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[^\s.…][^\n]{0,200}(\.\.\.|…)$`) })
	saysDoing = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\p{Lu}\p{Ll}+ing [^\n.!?,]{0,100}[^\s!?,]$`) })
	// states finds a sentence that only begins so: "Shipping is free", "Booking confirmed", "Nothing matches".
	states = regexp.MustCompile(`^(\w*thing|During) |^\S+ \w+ed\b|^(\S+ ){1,2}(is|are|was|were|has|have|will|costs|takes)\b`)
	// breaksOff finds the end of a chunk that is cut before a value, as in "Refunding you $".
	breaksOff = regexp.MustCompile(`\s[^\pL\pN\p{So}]$`)
)

// isProgressLine is true of one short line that trails off, or is like "Searching the timetable".
func isProgressLine(line string) bool {
	return trailsOff().MatchString(line) || saysDoing().MatchString(line) && !states.MatchString(line) && !breaksOff.MatchString(line)
}

// takeProgress shows the message of a working task as progress, and reports whether it is.
// again says that it has the id of the message before.
func (d *decoder) takeProgress(message *a2a.Message, again bool) bool {
	if d.bridged || len(message.Parts) != 1 || !isAnswer(message.Parts[0]) || isDraft(message.Parts[0]) {
		return false
	}
	line := message.Parts[0].Text()
	if d.progress.text != "" && continues(d.progress.text, line) && !isProgressLine(line) {
		d.promoteProgress()
		return false
	}
	spoken := d.spoken[0]
	if !isProgressLine(line) || spoken != nil && (again || !areApart(spoken.whole.String(), line)) {
		d.progress = progress{}
		return false
	}
	d.progress = progress{line, message.ID}
	d.event(model.Activity{ID: progressActivity, Type: progressActivity, Content: jsonx.Open(nil).String("text", line).Close()})
	return true
}

// promoteProgress makes the latest line of progress the start of the answer.
func (d *decoder) promoteProgress() {
	if d.progress.text == "" {
		return
	}
	d.spoken[0] = d.text(statusPrefix+d.progress.messageID, false)
	d.write(d.spoken[0], d.progress.text, nil)
	d.progress = progress{}
}

// continues reports whether a text can only be the next chunk of a sentence.
func continues(before, text string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	first, _ := utf8.DecodeRuneInString(text)
	return unicode.IsSpace(first) || unicode.IsLower(first) || strings.ContainsRune(".,;:!?'’)", first) || unicode.IsDigit(last) && unicode.IsDigit(first)
}

// areApart reports whether two texts are whole messages, and not chunks of one: the first
// ends a sentence, and the second is a new one with no space to join it on.
func areApart(before, next string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	first, _ := utf8.DecodeRuneInString(next)
	return strings.ContainsRune(".!?…", last) && unicode.IsUpper(first) && strings.Contains(strings.TrimSpace(next), " ") && next == strings.TrimSpace(next)
}
