package agui

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

type inbound struct{ *codec.Server }

func mount(server *codec.Server) {
	in := inbound{server}
	server.Mux.HandleFunc("POST /agents/{agent}/agui", in.run)
	server.Mux.HandleFunc("POST /agents/{agent}/agui/{$}", in.run)
	server.Mux.HandleFunc("POST /agents/{agent}/agui/connect", in.connect)
	server.Mux.HandleFunc("DELETE /agents/{agent}/agui/{thread...}", in.cancel)
}

type runInput struct {
	ThreadID        string         `json:"threadId"`
	RunID           string         `json:"runId"`
	ProtocolVersion string         `json:"protocolVersion"`
	Messages        *[]wireMessage `json:"messages"`
	State           model.JSON     `json:"state"`
	Tools           []wireTool     `json:"tools"`
	Context         []wireContext  `json:"context"`
	ForwardedProps  model.JSON     `json:"forwardedProps"`
	Resume          []resumeEntry  `json:"resume"`
}

type wireTool struct {
	Name        string     `json:"name"`
	Description string     `json:"description"`
	Parameters  model.JSON `json:"parameters,omitzero"`
}

type wireContext struct {
	Description string `json:"description"`
	Value       string `json:"value"`
}

// readRequest fills req from a RunAgentInput, and reports whether the client is 0.x.
func readRequest(body []byte, req *bridge.Request) (old bool, err error) {
	var input runInput
	switch err = jsonx.Unmarshal(body, &input); {
	case err != nil:
		return false, err
	case input.ThreadID == "":
		return false, errors.New("the body must be a RunAgentInput, and its threadId is required")
	case input.RunID == "":
		return false, errors.New("runId is required")
	case input.Messages == nil:
		return false, errors.New("messages is required")
	}
	if req.Messages, req.Answers, err = readMessages(*input.Messages); err != nil {
		return false, err
	}
	req.ThreadID, req.RunID, req.Whole, req.Tied, req.Native = input.ThreadID, input.RunID, true, true, codec.Extra(protocol, body)
	if !jsonx.IsNull(input.State) {
		req.State = input.State
	}
	if jsonx.IsObject(input.ForwardedProps) {
		req.Properties = input.ForwardedProps
	}
	for i, tool := range input.Tools {
		if tool.Name == "" {
			return false, fmt.Errorf("tools[%d].name is required", i)
		}
		req.Tools = append(req.Tools, model.Tool(tool))
	}
	for _, item := range input.Context {
		req.Context = append(req.Context, model.ContextItem(item))
	}

	var resumed []model.Answer
	for i, entry := range input.Resume {
		if entry.InterruptID == "" {
			return false, fmt.Errorf("resume[%d].interruptId is required", i)
		}
		if entry.Status != "resolved" && entry.Status != "cancelled" {
			return false, fmt.Errorf("resume[%d].status must be resolved or cancelled", i)
		}
		resumed = append(resumed, withDecisions(entry.answer())...)
	}
	if value := jsonx.Parse(req.Properties).Object("command").Value("resume"); value != nil && resumed == nil {
		resumed = readCommand(value)
	}
	req.Answers = append(resumed, req.Answers...)
	return input.ProtocolVersion == "", nil
}

// read returns a request, and the encoder for its client.
func (in inbound) read(w http.ResponseWriter, r *http.Request) (bridge.Request, *encoder, error) {
	req := codec.NewRequest(r, protocol)
	e := &encoder{words: in.Settings(r).Approvals == config.InText}
	body, err := in.Body(w, r)
	if err == nil {
		e.old, err = readRequest(body, &req)
	}
	e.runID = req.RunID
	return req, e, err
}

// connect serves a client's connectAgent, with which CopilotKit opens a thread. It never calls the agent.
func (in inbound) connect(w http.ResponseWriter, r *http.Request) {
	req, e, err := in.read(w, r)
	if err == nil {
		_, err = in.Agent(r)
	}
	if err != nil {
		codec.Refuse(w, err)
		return
	}
	readUI(&req, !e.old && !e.words)
	if !in.serveHistory(w, r, req, e) {
		writeRun(w, e, model.RunStart{ThreadID: req.ThreadID, RunID: req.RunID}, model.End{Outcome: model.Finished})
	}
}

func (in inbound) run(w http.ResponseWriter, r *http.Request) {
	req, e, err := in.read(w, r)
	if err != nil {
		codec.Refuse(w, err)
		return
	}
	if proxied := jsonx.Parse(req.Properties).Value(proxiedKey); proxied != nil {
		in.side(w, r, req, proxied, e)
		return
	}
	readUI(&req, !e.old && !e.words)
	if !slices.ContainsFunc(req.Messages, func(m model.Message) bool { return m.Role != model.System }) &&
		len(req.Answers) == 0 && in.serveHistory(w, r, req, e) {
		return
	}
	run, err := in.Bridge.Start(r.Context(), req)
	if err != nil {
		codec.Refuse(w, err)
		return
	}
	in.stream(w, r, run, e, req.Messages)
}

func (in inbound) stream(w http.ResponseWriter, r *http.Request, run *bridge.Run, e *encoder, shown []model.Message) {
	stream := codec.Stream{NewEncoder: func(report func(model.Report)) codec.Encoder {
		e.report = report
		return e
	}}
	if run.Joined {
		stream.Primed = func() { e.held = holdings(shown) }
	}
	in.Stream(w, r, run, stream)
}

// serveHistory answers a client that has no messages, as after a reload, with those
// of the thread, and then with its run if one is in progress. It reports false if
// there is no conversation to tell of, so that the request is one for the agent.
func (in inbound) serveHistory(w http.ResponseWriter, r *http.Request, req bridge.Request, e *encoder) bool {
	key := codec.Key(r, req.ThreadID)
	run, err := in.Bridge.Latest(r.Context(), key)
	var turns []bridge.TurnLog
	if err == nil {
		turns, err = in.Bridge.History(r.Context(), key)
	}
	if err != nil {
		if model.AsError(err, model.Internal).Kind == model.NotFound {
			return false
		}
		codec.Refuse(w, err)
		return true
	}
	log, start := run.Log()
	if run.Status == bridge.Running {
		log = log[:start+1] // the rest is streamed
	}
	h, spoke := history{forClient: true, old: e.old, ui: req.Renderer.Version}, false
	var logs [][]model.ChatEvent
	for _, turn := range turns {
		if turn.ID == run.TurnID {
			turn.Events = log
		}
		first := turn.Events[0].(model.RunStart)
		for _, message := range model.Transcript(turn.Events) {
			adopted := slices.ContainsFunc(first.Adopted, func(m model.Message) bool { return m.ID == message.ID })
			h.add(message, ids{turn: turn.ID, own: adopted || first.Source == protocol})
			spoke = spoke || message.Role == model.User
		}
		logs = append(logs, turn.Events)
	}
	var state model.JSON
	for i := len(logs) - 1; i >= 0 && state == nil; i-- {
		state = model.State(logs[i])
	}
	if !spoke {
		return false
	}
	e.send(e.open("MESSAGES_SNAPSHOT").Raw("messages", jsonx.Array(h.messages)), "", nil)
	if state != nil {
		e.encode(model.StateSnapshot{Value: state})
	}
	e.preface, e.out = e.out, nil
	if run.Status == bridge.Running {
		in.stream(w, r, run, e, nil)
		return true
	}

	end := model.End{Outcome: model.Finished}
	if last, _ := log[len(log)-1].(model.End); len(last.Asks) > 0 {
		end = model.End{Outcome: model.Paused, Asks: last.Asks}
	}
	writeRun(w, e, log[start], end)
	return true
}

func (in inbound) cancel(w http.ResponseWriter, r *http.Request) {
	in.Cancel(w, r, r.PathValue("thread"))
}
