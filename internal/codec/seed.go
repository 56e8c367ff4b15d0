package codec

import (
	"fmt"
	"strings"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

// Seed returns the conversation before call.New as text, for an agent that keeps
// its own history and has no session for this thread. It is empty for a new
// thread; otherwise the caller yields [Seeded].
func Seed(call model.Call) (string, error) {
	if call.DeferFiles != nil { // only their names are needed
		defer call.DeferFiles(new(standin.Files).Defer)()
	}
	history, err := call.History()
	if err != nil {
		return "", err
	}
	var b strings.Builder
	for _, message := range history[:max(0, len(history)-len(call.New))] {
		if message.Role != model.System {
			writeMessage(&b, message)
		}
	}
	if b.Len() == 0 {
		return "", nil
	}
	return "The conversation so far, for context:\n\n" + b.String() + "The new message follows.\n\n", nil
}

// Seeded reports that an agent got [Seed] in place of its session.
var Seeded = model.Report{Kind: model.Loss, Code: model.SessionSeeded, Detail: "a fresh session was given the transcript as text"}

func writeMessage(b *strings.Builder, message model.Message) {
	fmt.Fprintf(b, "%s: %s\n", message.Role, message.Text())
	for _, part := range message.Parts {
		switch p := part.(type) {
		case model.File:
			fmt.Fprintf(b, "(file %q, %s)\n", p.Name, MediaType(p))
		case model.ToolUse:
			outcome := "no result"
			if p.Result != nil {
				outcome = p.Result.Error + jsonx.ToText(p.Result.Output)
			}
			fmt.Fprintf(b, "(tool %s %s: %s)\n", p.Call.Label(), p.Call.Input, outcome)
		}
	}
	b.WriteByte('\n')
}
