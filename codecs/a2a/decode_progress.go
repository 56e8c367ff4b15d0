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

// progressLine is one short line that trails off, or begins like "Searching the timetable".
var progressLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[^\s.…][^\n]{0,200}(\.\.\.|…)$|^\p{Lu}\p{Ll}+ing [^\n.!?,]{0,100}[^\s!?,]$`)
})

// takeProgress shows the message of a working task as progress, and reports whether it is.
// again says that it has the id of the message before.
func (d *decoder) takeProgress(message *a2a.Message, again bool) bool {
	if d.bridged || len(message.Parts) != 1 || !isAnswer(message.Parts[0]) || isDraft(message.Parts[0]) {
		return false
	}
	line := message.Parts[0].Text()
	if d.progress.text != "" && continues(line) && !progressLine().MatchString(line) {
		d.promoteProgress()
		return false
	}
	spoken := d.spoken[0]
	if !progressLine().MatchString(line) || spoken != nil && (again || !areApart(spoken.whole.String(), line)) {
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
func continues(text string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	return unicode.IsSpace(first) || unicode.IsLower(first) || strings.ContainsRune(".,;:!?", first)
}

// areApart reports whether two texts are whole messages, and not chunks of one: the first
// ends a sentence, and the second is a new one with no space to join it on.
func areApart(before, next string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	first, _ := utf8.DecodeRuneInString(next)
	return strings.ContainsRune(".!?…", last) && unicode.IsUpper(first) && strings.Contains(strings.TrimSpace(next), " ") && next == strings.TrimSpace(next)
}
