package aisdk

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"agentbridge/bridge"
	"agentbridge/codecs/a2ui"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// inbound serves the clients of one version.
type inbound struct {
	*codec.Server
	version version
	missed  *missedEndings
}

func mount(server *codec.Server) {
	missed := new(missedEndings)
	for v, route := range map[version]string{v6: "", v5: "/v5", v4: "/v4"} {
		in, route := inbound{server, v, missed}, "/agents/{agent}/aisdk"+route
		server.Mux.HandleFunc("POST "+route, in.post)
		server.Mux.HandleFunc("POST "+route+"/{$}", in.post)
		if v != v4 {
			server.Mux.HandleFunc("GET "+route+"/{chat}/messages", in.withChat(in.messages))
			route += "/{chat}/stream"
		}
		server.Mux.HandleFunc("GET "+route, in.withChat(in.resume))
		server.Mux.HandleFunc("DELETE "+route, in.withChat(in.Cancel))
	}
}

func (in inbound) withChat(handle func(w http.ResponseWriter, r *http.Request, chat string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		chat := r.PathValue("chat")
		if in.version == v4 {
			chat = r.URL.Query().Get("chatId")
		}
		if chat == "" {
			codec.Refuse(w, errors.New("the query parameter chatId is required"))
			return
		}
		handle(w, r, chat)
	}
}

// start stands apart from post so that the request is not on the stack of an open stream.
func (in inbound) start(w http.ResponseWriter, r *http.Request) (run *bridge.Run, continues *model.Message, err error) {
	req := codec.NewRequest(r, protocol)
	body, err := in.Body(w, r)
	if err == nil {
		continues, err = readRequest(body, in.version, &req)
	}
	if err == nil {
		err = readQuery(r.URL.Query(), &req)
	}
	if err == nil {
		agent, _ := in.Agent(r) // Start says if there is none
		readPageContext(&req, agent.Protocol)
		in.readEdits(r, &req)
		run, err = in.Bridge.Start(r.Context(), req)
	}
	return run, continues, err
}

// readQuery applies what one app asks for itself, in its route's query.
func readQuery(query url.Values, req *bridge.Request) error {
	switch choice := config.OnDisconnect(query.Get("on_disconnect")); choice {
	case "":
	case config.Continue:
		req.Tied = false
	default:
		return fmt.Errorf("the query parameter on_disconnect can only be continue, not %q", choice)
	}
	switch choice := query.Get("history"); choice {
	case "":
	case "stored":
		req.Native.Protocol = "" // so that no agent is given it as it was sent, and the bridge writes one from the thread
	default:
		return fmt.Errorf("the query parameter history can only be stored, not %q", choice)
	}
	return nil
}

func (in inbound) post(w http.ResponseWriter, r *http.Request) {
	run, continues, err := in.start(w, r)
	if err != nil {
		codec.Refuse(w, err)
		return
	}
	e := in.encoder(r)
	in.stream(w, r, run, codec.Stream{
		NewEncoder: func(report func(model.Report)) codec.Encoder {
			if e.out.report = report; in.version == v4 && run.Joined && continues != nil {
				return newRemainder(e, run, *continues)
			}
			return e
		},
		Primed: func() {
			if continues == nil {
				e.newMessage()
			} else {
				e.continues = continues.ID
			}
		},
	})
}

func (in inbound) encoder(r *http.Request) *encoder {
	e := newEncoder(in.version, func(model.Report) {})
	e.words = e.words || in.Settings(r).Approvals == config.InText
	return e
}

var (
	header   = http.Header{"X-Vercel-Ai-Ui-Message-Stream": {"v1"}}
	headerV4 = http.Header{"X-Vercel-Ai-Data-Stream": {"v1"}, "Content-Type": {"text/plain; charset=utf-8"}}
)

func (in inbound) stream(w http.ResponseWriter, r *http.Request, run *bridge.Run, stream codec.Stream) {
	if stream.Header = header; in.version == v4 {
		stream.Header, stream.KeepAlive = headerV4, keepAliveV4
	}
	in.Stream(w, r, run, stream)
	in.missed.set(codec.Key(r, run.ThreadID), run, r.Context().Err() != nil)
}

// requestKeys are the SDK's own. Every other key of a request is the app's.
var requestKeys = []string{"id", "messages", "message", "trigger", "messageId"}

type chatRequest struct {
	ID        string        `json:"id"`
	Messages  []wireMessage `json:"messages"`
	Message   model.JSON    `json:"message"`
	Trigger   string        `json:"trigger"`
	MessageID string        `json:"messageId"`
}

// readRequest fills req from a request's body, and returns the assistant message
// that the client will add the reply to, if any.
func readRequest(body []byte, v version, req *bridge.Request) (continues *model.Message, err error) {
	var chat chatRequest
	if err := jsonx.Unmarshal(body, &chat); err != nil {
		return nil, fmt.Errorf("the body must be a chat of UIMessages: %w", err)
	}
	// The SDK's guide to storing messages has apps write "regenerate-assistant-message".
	regenerate := strings.HasPrefix(chat.Trigger, "regenerate-")
	sent, v4Shaped, err := chat.read()
	if err != nil {
		return nil, err
	}
	if len(sent) == 0 && !regenerate {
		return nil, errors.New("messages must hold at least one message")
	}
	req.ThreadID, req.Whole, req.Tied, req.Rewind = threadOf(chat.ID, sent), true, true, regenerate
	req.Properties, req.Native = without(body, requestKeys...), codec.Extra(protocol, body)
	req.Renderer = a2ui.Declared(req.Properties)
	if v == v4 || v4Shaped {
		req.Native.Protocol = protocolV4
	}
	for _, m := range sent {
		req.Messages = append(req.Messages, m.Message)
	}
	if len(sent) == 0 {
		return nil, nil
	}

	last := sent[len(sent)-1]
	if last.Role == model.Assistant && !regenerate {
		continues = &last.Message
	}
	// v4's reload sends the same request again, and nothing tells it from a retry.
	if last.Role == model.User && (v == v4 || chat.MessageID != "" && chat.MessageID == last.ID) {
		req.Rewind = true
	}
	if i := slices.IndexFunc(sent, func(m sentMessage) bool { return m.Role == model.Assistant && m.ID == chat.MessageID }); i >= 0 && chat.MessageID != "" && !regenerate {
		continues, req.Answers = &sent[i].Message, slices.Concat(sent[i].approvals, sent[i].outputs)
		return continues, nil
	}
	req.Answers = answersIn(sent)
	return continues, nil
}

func (c chatRequest) read() (sent []sentMessage, v4Shaped bool, err error) {
	field := func(i int) string { return fmt.Sprintf("messages[%d]", i) }
	if c.Messages == nil && !jsonx.IsNull(c.Message) {
		var one struct {
			Message wireMessage `json:"message"`
		}
		if err := jsonx.Unmarshal(jsonx.Open(nil).Raw("message", c.Message).Close(), &one); err != nil {
			return nil, false, err
		}
		c.Messages, field = []wireMessage{one.Message}, func(int) string { return "message" }
	}
	for i, wire := range c.Messages {
		if wire.Role == "data" { // v4's, and never shown to a model
			continue
		}
		m, err := wire.read()
		if err != nil {
			return nil, false, fmt.Errorf("%s.%w", field(i), err)
		}
		sent, v4Shaped = append(sent, m), v4Shaped || wire.Parts == nil
	}
	return sent, v4Shaped, nil
}

// answersIn returns the answers in the last reply. Once the user has written again,
// an approval that was never sent is void, but a tool that the client ran has run.
func answersIn(sent []sentMessage) (answers []model.Answer) {
	end := len(sent)
	for end > 0 && sent[end-1].Role != model.Assistant {
		end--
	}
	for i := end - 1; i >= 0 && sent[i].Role == model.Assistant; i-- {
		if end == len(sent) {
			answers = append(answers, sent[i].approvals...)
		}
		answers = append(answers, sent[i].outputs...)
	}
	return answers
}
