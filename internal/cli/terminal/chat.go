package terminal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"

	"agentbridge/bridge"
	"agentbridge/internal/wire/frame"
	"agentbridge/model"
)

// ErrCancelled is the error of a turn that the user or the agent cancelled.
var ErrCancelled = errors.New("the turn was cancelled")

// A Chat is one thread with an agent.
type Chat struct {
	Bridge *bridge.Bridge
	Agent  string
	Screen Screen
	// Input has what the user types. It is nil if nobody can answer.
	Input io.Reader
	// Typed says that Input is a terminal.
	Typed bool
	// Interrupts cancel a turn, and end the chat between turns.
	Interrupts <-chan os.Signal

	thread  string
	lines   chan string
	readErr error // set before lines is closed
}

// Converse takes messages until the input ends. Unless they are typed, it stops at a turn that does not finish.
func (c *Chat) Converse(ctx context.Context) error {
	for {
		line, err := c.read(ctx, "> ")
		if errors.Is(err, io.EOF) || errors.Is(err, ErrCancelled) && c.Typed {
			return nil
		} else if err != nil {
			return err
		}
		if strings.TrimSpace(line) == "" {
			continue
		}
		if _, _, err = c.turn(ctx, line); err != nil && (!c.Typed || ctx.Err() != nil) {
			return err
		} else if err != nil {
			c.Screen.Say(err.Error() + "\n")
		}
	}
}

// Once runs one turn. With whole, it writes the answer when that is complete, and
// so leaves out what the agent has taken back.
func (c *Chat) Once(ctx context.Context, message string, whole bool) error {
	out := c.Screen.Answer
	if whole {
		c.Screen.Answer = io.Discard
	}
	log, end, err := c.turn(ctx, message)
	if c.Screen.Answer = out; whole {
		for _, m := range model.Transcript(log) {
			for _, part := range m.Parts {
				if text, ok := part.(model.Text); ok && m.Role == model.Assistant && !text.Reasoning && text.Subagent == "" {
					c.Screen.write(text.Text, false)
				}
			}
		}
		c.Screen.endLine()
	}
	if err == nil && end.Awaiting {
		err = errors.New("the agent waits for another message; leave out MESSAGE to talk on")
	}
	return cmp.Or(err, c.Screen.err)
}

// turn sends a message, and answers asks until the turn is over.
func (c *Chat) turn(ctx context.Context, text string) (log []model.ChatEvent, end model.End, err error) {
	req := bridge.Request{Agent: c.Agent, Protocol: "chat", Messages: []model.Message{
		{ID: uuid.NewString(), Role: model.User, Parts: []model.Part{model.Text{Text: text}}},
	}}
	req.ThreadID, req.Renderer.Version = c.thread, model.NoUI
	for {
		run, err := c.Bridge.Start(ctx, req)
		if err != nil {
			return log, end, err
		}
		c.thread, req.ThreadID, req.Messages = run.ThreadID, run.ThreadID, nil
		end = c.follow(ctx, run)
		switch log, _ = run.Log(); end.Outcome {
		case model.Finished:
			return log, end, nil
		case model.Failed:
			return log, end, end.Err
		case model.Paused:
			if req.Answers, err = c.ask(ctx, end.Asks); err != nil {
				c.cancel(ctx, run)
				return log, end, err
			}
		default:
			return log, end, ErrCancelled
		}
	}
}

func (c *Chat) follow(ctx context.Context, run *bridge.Run) (end model.End) {
	ended, interrupted := make(chan struct{}), make(chan bool)
	go func() {
		select {
		case <-c.Interrupts:
		case <-ctx.Done():
		case <-ended:
			interrupted <- false
			return
		}
		c.cancel(ctx, run)
		interrupted <- true
	}()
	_, start := run.Log()
	for event := range run.Events(context.WithoutCancel(ctx), start) {
		c.Screen.Show(event)
		end, _ = event.(model.End)
	}
	if close(ended); <-interrupted && end.Outcome == model.Paused {
		end.Outcome = model.Cancelled
	}
	return end
}

func (c *Chat) cancel(ctx context.Context, run *bridge.Run) {
	key := bridge.ThreadKey{Agent: c.Agent, ID: run.ThreadID}
	_ = c.Bridge.Cancel(context.WithoutCancel(ctx), key, run.TurnID) // it fails only if the turn is over
}

func (c *Chat) ask(ctx context.Context, asks []model.Ask) (answers []model.Answer, err error) {
	for i, ask := range asks {
		if ask.Kind == model.ClientTool {
			c.Screen.Note("  -> %s is the client's to run, and a terminal has no tools", ask.Call.Label())
			answers = append(answers, model.Answer{Ask: ask, Verdict: model.Declined, Reason: "This client cannot run tools."})
			continue
		}
		c.dropTypedAhead()
		c.Screen.Say("\n" + model.Question(asks[i:i+1]) + "\n")
		for len(answers) == i {
			line, err := c.read(ctx, "? ")
			if errors.Is(err, io.EOF) {
				return nil, errors.New("the agent asked, and nobody is there to answer, so the turn was cancelled")
			} else if err != nil {
				return nil, err
			}
			if word, short := map[string]string{"y": "yes", "n": "no"}[strings.ToLower(strings.TrimSpace(line))]; short && ask.Kind != model.Input {
				line = word
			}
			if answers = append(answers, model.ReadReply(asks[i:i+1], line)...); len(answers) > i {
				break
			}
			if !c.Typed {
				return nil, fmt.Errorf("%q does not answer the agent's question, so the turn was cancelled", line)
			}
			c.Screen.Say("That does not answer it. Ctrl-C cancels the turn.\n")
		}
	}
	return answers, nil
}

// dropTypedAhead keeps a "yes" from approving what has not been shown yet.
func (c *Chat) dropTypedAhead() {
	for c.Typed {
		select {
		case _, open := <-c.input():
			if !open {
				return
			}
		case <-time.After(30 * time.Millisecond):
			return
		}
	}
}

func (c *Chat) read(ctx context.Context, prompt string) (line string, err error) {
	if c.Typed {
		c.Screen.Say(prompt)
	}
	select {
	case line, open := <-c.input():
		if open {
			return line, nil
		}
		err = c.readErr
	case <-c.Interrupts:
		err = ErrCancelled
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if c.Typed {
		c.Screen.Say("\n")
	}
	return "", err
}

// input starts to read only when it must, so that a job in the background is not stopped for it.
func (c *Chat) input() <-chan string {
	if c.lines == nil {
		c.lines = make(chan string)
		go func() {
			defer close(c.lines)
			const longest = 16 << 20
			for lines := frame.NewLines(cmp.Or[io.Reader](c.Input, strings.NewReader("")), longest); ; {
				line, err := lines.Next()
				if c.readErr = err; err != nil {
					return
				}
				c.lines <- string(line)
			}
		}()
	}
	return c.lines
}
