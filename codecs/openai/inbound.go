package openai

import (
	"crypto/rand"
	"net/http"
	"slices"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

type inbound struct {
	*codec.Server
	threads threads
	started int64
}

func mount(s *codec.Server) {
	in := &inbound{Server: s, threads: threads{bridge: s.Bridge}, started: time.Now().Unix()}
	s.Mux.HandleFunc("POST /v1/chat/completions", in.complete)
	s.Mux.HandleFunc("GET /v1/models", in.listModels)
	s.Mux.HandleFunc("GET /v1/models/{model}", in.showModel)
}

func (in *inbound) describe(name string) object {
	return object{"id": name, "object": "model", "created": in.started, "owned_by": "agentbridge"}
}

func (in *inbound) listModels(w http.ResponseWriter, r *http.Request) {
	models := []object{}
	for _, agent := range in.Bridge.Agents() {
		if codec.MayUse(r.Context(), agent.Name) {
			models = append(models, in.describe(agent.Name))
		}
	}
	respond(w, http.StatusOK, jsonx.Marshal(object{"object": "list", "data": models}))
}

func (in *inbound) showModel(w http.ResponseWriter, r *http.Request) {
	if err := in.admit(r, r.PathValue("model")); err != nil {
		refuse(w, err)
		return
	}
	respond(w, http.StatusOK, jsonx.Marshal(in.describe(r.PathValue("model"))))
}

func (in *inbound) admit(r *http.Request, name string) error {
	if _, err := in.Bridge.Agent(name); err != nil {
		return err
	}
	if !codec.MayUse(r.Context(), name) {
		return model.Errorf(model.Forbidden, "you may not use the agent %q", name)
	}
	return nil
}

func (in *inbound) read(w http.ResponseWriter, r *http.Request, body *jsonx.Object) (req bridge.Request, err error) {
	data, err := in.Body(w, r)
	if err != nil {
		return req, err
	}
	req = codec.NewRequest(r, kind)
	if in.Config().Capture {
		req.Native = codec.Extra(kind, data)
	}
	if body.Parse(data) != nil {
		return req, model.Errorf(model.Invalid, "the request is not a JSON object")
	}
	if err := readRequest(body, &req); err != nil {
		return req, err
	}
	return req, in.admit(r, req.Agent)
}

func readRequest(body *jsonx.Object, req *bridge.Request) (err error) {
	switch {
	case body.String("model") == "":
		return model.Errorf(model.Invalid, "model must be the name of an agent; GET /v1/models lists them")
	case body.Int("n") > 1:
		return model.Errorf(model.Invalid, "n must be 1, since an agent gives one reply")
	}
	req.Agent, req.Tied, req.Properties = body.String("model"), true, body.Value("metadata")
	if !jsonx.IsObject(req.Properties) {
		req.Properties = nil
	}
	for i, tool := range body.Objects("tools") {
		function := tool.Object("function")
		if tool.String("type") != "function" || function.String("name") == "" {
			return model.Errorf(model.Invalid, "tools[%d] must be a function with a name", i)
		}
		if body.String("tool_choice") != "none" {
			req.Tools = append(req.Tools, model.Tool{Name: function.String("name"), Description: function.String("description"), Parameters: function.Value("parameters")})
		}
	}
	req.Messages, err = readMessages(body.Objects("messages"))
	return err
}

func (in *inbound) complete(w http.ResponseWriter, r *http.Request) {
	var (
		body jsonx.Object
		run  *bridge.Run
	)
	req, err := in.read(w, r, &body)
	if err == nil {
		if text, isTask := backgroundReply(req); isTask {
			say(w, &body, text)
			return
		}
		run, err = in.threads.start(r.Context(), req, body.String("user"))
	}
	if err != nil {
		refuse(w, err)
		return
	}
	e := newEncoder(&body, run.Report)
	if body.Bool("stream") {
		in.Stream(w, r, run, codec.Stream{Refuse: refuse, NewEncoder: func(report func(model.Report)) codec.Encoder {
			e.report = report
			return e
		}})
		return
	}

	_, from := run.Log()
	events := slices.Collect(run.Events(r.Context(), from))
	if r.Context().Err() != nil {
		return
	}
	completion, failure := e.whole(events)
	if failure != nil {
		if !failure.Undelivered() {
			w.Header().Set("X-Should-Retry", "false") // OpenAI's clients would have the agent act again
		}
		run.Sent(writeError(failure))
		refuse(w, failure)
		return
	}
	run.Sent(completion)
	respond(w, http.StatusOK, completion)
}

func newEncoder(request *jsonx.Object, report func(model.Report)) *encoder {
	return &encoder{
		reply: reply{report: report}, model: request.String("model"), created: time.Now().Unix(),
		withUsage: request.Object("stream_options").Bool("include_usage"),
	}
}

// say answers a request with a text of the bridge's own.
func say(w http.ResponseWriter, request *jsonx.Object, text string) {
	e := newEncoder(request, func(model.Report) {})
	events := []model.ChatEvent{model.RunStart{RunID: rand.Text()}, model.TextDelta{Text: text}, model.End{Outcome: model.Finished}}
	if !request.Bool("stream") {
		completion, _ := e.whole(events) // they have not failed
		respond(w, http.StatusOK, completion)
		return
	}
	var body []byte
	for _, event := range events {
		body = e.Encode(body, event)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = w.Write(body) // it fails only if the client has left
}

func refuse(w http.ResponseWriter, err error) {
	failure := model.AsError(err, model.Invalid)
	if failure.RetryAfter != "" {
		w.Header().Set("Retry-After", failure.RetryAfter)
	}
	respond(w, failure.HTTPStatus(), writeError(failure))
}

func respond(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the client has left
}
