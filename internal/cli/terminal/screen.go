package terminal

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// noteWidth bounds a line about a tool call or the like.
const noteWidth = 160

// A Screen shows a conversation: the answer in one place, and all else in another.
type Screen struct {
	Answer, Notes io.Writer
	// Dim says that Notes is a terminal that takes colours.
	Dim bool

	texts   map[string]model.TextStart
	open    io.Writer // where a line is unfinished
	isAside bool
	err     error // the first in writing the answer
}

// Show takes the next event of a log.
func (s *Screen) Show(event model.ChatEvent) {
	switch e := event.(type) {
	case model.TextStart:
		if s.texts == nil {
			s.texts = map[string]model.TextStart{}
		}
		if s.texts[e.ID] = e; e.Replaces {
			s.Note("the agent starts over")
		}
	case model.TextDelta:
		start := s.texts[e.ID]
		s.write(e.Text, start.Reasoning || start.Subagent != "")
	case model.ToolInput:
		s.Note("tool %s %s", cmp.Or(e.Call.Title, e.Call.Label()), e.Call.Input)
	case model.ToolResult:
		s.Note("  -> %s", cmp.Or(e.Error, jsonx.ToText(e.Output), "done"))
	case model.Answered:
		s.Note("%s by policy", e.Answer.Verdict)
	case model.SubagentStart:
		s.Note("sub-agent %s", cmp.Or(e.Name, e.ID))
	case model.File:
		s.Note("file %s %s %s", e.Name, e.MediaType, e.URL)
	case model.Source:
		s.Note("source %s %s", e.Title, e.URL)
	case model.Data:
		if e.Name != model.SessionData {
			s.Note("data %s %s", e.Name, e.Value)
		}
	case model.Activity:
		s.Note("%s %s", e.Type, e.Content)
	case model.End:
		s.endLine()
		clear(s.texts)
	}
}

// Note writes one short line beside the answer.
func (s *Screen) Note(format string, args ...any) {
	s.endLine()
	s.write("· "+Short(fmt.Sprintf(format, args...), noteWidth)+"\n", true)
}

// Say writes to the person, in full.
func (s *Screen) Say(text string) {
	s.endLine()
	_, _ = io.WriteString(s.Notes, Text(text)) // there is nowhere else to say it
}

func (s *Screen) write(text string, aside bool) {
	if text = Text(text); text == "" {
		return
	}
	if aside != s.isAside {
		s.endLine()
	}
	s.isAside, s.open = aside, s.Answer
	ended := strings.HasSuffix(text, "\n")
	if aside {
		if s.open = s.Notes; s.Dim {
			text = "\x1b[2m" + text + "\x1b[0m"
		}
	}
	if _, err := io.WriteString(s.open, text); !aside {
		s.err = cmp.Or(s.err, err)
	}
	if ended {
		s.open = nil
	}
}

func (s *Screen) endLine() {
	if s.open != nil {
		_, _ = io.WriteString(s.open, "\n") // a failure has shown in the line itself
		s.open = nil
	}
}
