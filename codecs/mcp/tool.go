package mcp

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"mime"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const toolName = "delegate_task"

const (
	// describeTime is how long a host's start may wait for agents to say what they are.
	describeTime = 2 * time.Second
	// describedLife is how long their words are used.
	describedLife = 10 * time.Minute
)

type described struct {
	text string
	at   time.Time
}

// roster lists agents for a model, one a line.
func (in *inbound) roster(ctx context.Context, agents []string) string {
	ctx, cancel := context.WithTimeout(ctx, describeTime)
	defer cancel()
	lines := make([]string, len(agents))
	var asking sync.WaitGroup
	for i, name := range agents {
		asking.Go(contain.Func(func() {
			lines[i] = "- " + name
			if words := strings.Fields(in.describe(ctx, name)); len(words) > 0 {
				lines[i] += ": " + strings.Join(words, " ")
			}
		}))
	}
	asking.Wait()
	return strings.Join(lines, "\n")
}

func (in *inbound) describe(ctx context.Context, name string) string {
	if own := in.Config().Agents[name].Description; own != "" {
		return own
	}
	in.mu.Lock()
	known := in.about[name]
	in.mu.Unlock()
	if agent, err := in.Bridge.Agent(name); err == nil && time.Since(known.at) > describedLife {
		description, _ := agent.Describe(ctx) // one that cannot be reached is listed by name
		known = described{cmp.Or(description.Description, known.text), time.Now()}
		in.mu.Lock()
		in.about[name] = known
		in.mu.Unlock()
	}
	return known.text
}

func instructions(roster string) string {
	return "Use " + toolName + " to hand a task to one of these agents:\n\n" + roster
}

// delegateTool repeats the roster, since not every host shows its model the instructions.
func delegateTool(agents []string, roster string) *sdk.Tool {
	type object = map[string]any
	text := func(description string) object { return object{"type": "string", "description": description} }
	name, required := text("The agent to hand the task to."), []string{"agent_name", "task"}
	if len(agents) > 0 {
		name["enum"] = agents
	}
	if len(agents) == 1 {
		required = required[1:]
	}
	return &sdk.Tool{
		Name: toolName, Title: "Delegate a task",
		Description: "Hands a task to an agent, and returns its answer. The agents:\n\n" + roster,
		InputSchema: object{"type": "object", "required": required, "properties": object{
			"agent_name": name,
			"task":       text("What the agent is to do. It sees nothing else of your conversation."),
			"thread":     text("A name of your choice. Calls with the same name and agent continue one conversation."),
			"resume":     text("Only to collect the rest of an unfinished result: the value that it gave. The task is not sent again."),
			"files": object{"type": "array", "description": "Files to attach, each with one of text, data and url.", "items": object{
				"type": "object", "properties": object{
					"name":       text("The file's name."),
					"media_type": text("Such as image/png."),
					"text":       text("The content of a text file."),
					"data":       text("The content in base64."),
					"url":        text("An address that the agent can fetch."),
				},
			}},
		}},
	}
}

type arguments struct {
	Agent  string       `json:"agent_name"`
	Task   string       `json:"task"`
	Thread string       `json:"thread"`
	Resume string       `json:"resume"`
	Files  []attachment `json:"files"`
}

type attachment struct {
	Name      string `json:"name"`
	MediaType string `json:"media_type"`
	Text      string `json:"text"`
	Data      string `json:"data"`
	URL       string `json:"url"`
}

// readArguments checks a call against the agents that the host is offered.
func readArguments(data []byte, agents []string) (args arguments, err error) {
	if !jsonx.IsNull(data) {
		if err := jsonx.Unmarshal(data, &args); err != nil {
			return args, fmt.Errorf("the arguments cannot be read: %w", err)
		}
	}
	switch {
	case args.Agent == "" && len(agents) == 1:
		args.Agent = agents[0]
	case args.Agent == "":
		return args, errors.New("agent_name is required: one of " + strings.Join(agents, ", "))
	case !slices.Contains(agents, args.Agent):
		return args, fmt.Errorf("there is no agent named %q%s", args.Agent, config.Suggest(args.Agent, agents))
	}
	return args, nil
}

func (args arguments) message() (model.Message, error) {
	message := model.Message{ID: uuid.NewString(), Role: model.User, Parts: []model.Part{model.Text{Text: args.Task}}}
	if strings.TrimSpace(args.Task) == "" {
		return message, errors.New("task is required")
	}
	for i, given := range args.Files {
		file, err := given.file()
		if err != nil {
			return message, fmt.Errorf("files[%d]: %w", i, err)
		}
		message.Parts = append(message.Parts, file)
	}
	return message, nil
}

func (a attachment) file() (file model.File, err error) {
	data := []byte(a.Text)
	switch {
	case a.URL != "" && a.Text+a.Data == "":
		file = codec.FileAt(a.URL, a.MediaType)
	case a.URL != "" || (a.Text == "") == (a.Data == ""):
		return file, errors.New("needs exactly one of text, data and url")
	case a.Data != "":
		if data, err = decodeBase64(a.Data); err != nil {
			return file, errors.New("data is not base64")
		}
	default:
		file.MediaType = "text/plain"
	}
	if len(data) > 0 {
		file.Base64 = base64.StdEncoding.EncodeToString(data)
	}
	byName, _, _ := strings.Cut(mime.TypeByExtension(path.Ext(cmp.Or(a.Name, file.URL))), ";")
	file.Name, file.MediaType = a.Name, cmp.Or(a.MediaType, file.MediaType, byName)
	return file, nil
}
