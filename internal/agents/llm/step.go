package llm

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A step passes on one reply of the model as it streams, and builds its message.
type step struct {
	*run
	// accepted, if set, is called before the first output.
	accepted func()

	begun bool
	parts []model.Part
	text  *model.Text // that is open
	body  strings.Builder
	calls []*streamedCall
}

type streamedCall struct {
	model.ToolCallContext
	theirs string // the provider's id
	place  int    // in parts
	input  strings.Builder
}

// complete returns the message of a whole reply. No call is complete until all are, so that
// none of a faulty reply can be run.
func (s *step) complete() (model.Message, *model.Error) {
	for _, call := range s.calls {
		if call.Name == "" {
			return model.Message{}, model.Errorf(model.BadReply, "the model wrote a tool call that has no name")
		}
		input := strings.TrimSpace(call.input.String())
		switch call.Input = model.JSON(input); {
		case jsonx.IsNull(call.Input):
			call.Input = model.JSON(`{}`)
		case !jsonx.Valid(call.Input) || !jsonx.IsObject(call.Input):
			// Not even a client's tool gets it: the agent answers with an error.
			call.Input, call.Executor = jsonx.Quote(input), model.ByAgent
		}
	}
	return s.message(), nil
}

// message completes the step's calls.
func (s *step) message() model.Message {
	for _, call := range s.calls {
		s.parts[call.place] = model.ToolUse{Call: call.ToolCallContext}
		s.emit(model.ToolInput{Call: call.ToolCallContext})
	}
	s.begin()
	return model.Message{Role: model.Assistant, Parts: s.parts}
}

// begin is put off until the provider answers, so that a refusal can be the client's status.
func (s *step) begin() {
	if s.begun {
		return
	}
	if s.accepted != nil {
		s.accepted()
	}
	s.begun, s.parts = true, append(s.parts, model.StepStart{})
	s.emit(model.StepStart{})
}

func (s *step) take(event model.ChatEvent) {
	switch e := event.(type) {
	case model.TextDelta:
		if e.Text != "" {
			s.openText(e.Reasoning)
			s.body.WriteString(e.Text)
			s.text.Extra = cmp.Or(e.Extra, s.text.Extra)
			s.emit(model.TextDelta{ID: s.text.ID, Text: e.Text, Reasoning: e.Reasoning})
		}
	case model.TextEnd:
		if e.Extra != nil {
			s.openText(e.Reasoning)
			s.text.Extra = e.Extra
		}
		s.closeText()
	case model.ToolStart:
		s.startCall(e.Call)
	case model.ToolInputDelta:
		for _, call := range slices.Backward(s.calls) {
			if call.theirs == e.ID {
				call.input.WriteString(e.Text)
				s.emit(model.ToolInputDelta{ID: call.ID, Text: e.Text})
				break
			}
		}
	case model.File:
		s.begin()
		s.closeText()
		s.parts = append(s.parts, e)
		s.emit(e)
	case model.Source, model.Report:
		s.begin()
		s.emit(e)
	}
}

func (s *step) openText(reasoning bool) {
	if s.text == nil || s.text.Reasoning != reasoning {
		s.begin()
		s.closeText()
		s.text = &model.Text{ID: rand.Text(), Reasoning: reasoning}
		s.emit(model.TextStart{ID: s.text.ID, Reasoning: reasoning})
	}
}

func (s *step) closeText() {
	if text := s.text; text != nil {
		text.Text = s.body.String()
		s.parts, s.text = append(s.parts, *text), nil
		s.body.Reset()
		s.emit(model.TextEnd{ID: text.ID, Reasoning: text.Reasoning, Extra: text.Extra})
	}
}

// startCall gives a call an id of its own where the provider has none, or repeats one.
func (s *step) startCall(context model.ToolCallContext) {
	s.begin()
	s.closeText()
	context.Name = s.names.real(context.Name)
	call := &streamedCall{ToolCallContext: context, theirs: context.ID, place: len(s.parts)}
	if call.ID == "" || hasCall(s.history, call.ID) || slices.ContainsFunc(s.calls, func(c *streamedCall) bool { return c.ID == call.ID }) {
		call.ID = "call_" + rand.Text()
	}
	call.Executor = model.ByAgent
	if slices.ContainsFunc(s.call.Tools, func(t model.Tool) bool { return t.Name == call.Name }) {
		call.Executor = model.ByClient
	}
	s.calls, s.parts = append(s.calls, call), append(s.parts, nil)
	s.emit(model.ToolStart{Call: call.ToolCallContext})
}
