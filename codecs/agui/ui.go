package agui

import (
	"cmp"
	"context"
	"crypto/md5"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"agentbridge/bridge"
	"agentbridge/codecs/a2ui"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// The names that AG-UI's middlewares for A2UI and MCP Apps use.
const (
	surfaceActivity = "a2ui-surface"
	operationsKey   = "a2ui_operations"
	actionKey       = "a2uiAction"
	schemaContext   = "A2UI Component Schema"
	viewActivity    = "mcp-apps"
	proxiedKey      = "__proxiedMCPRequest"
)

// surfaceOf has one id for a surface in all turns, so that a client replaces it in place.
// It writes 0.9 for a client that names no version, as the middleware does.
func surfaceOf(surface model.Surface, own bool) (activity model.Activity, drawn bool) {
	if surface.For == "" && !own {
		surface.For = model.UI09
	}
	messages := a2ui.Messages(surface, true)
	return model.Activity{
		ID:   cmp.Or(jsonx.Parse(surface.Extra.For(protocol)).String("messageId"), surfaceActivity+"-"+surface.ID),
		Type: surfaceActivity, Content: jsonx.Open(nil).Raw(operationsKey, messages).Close(),
	}, messages != nil
}

func viewOf(view *model.View, id string, input model.JSON) model.Activity {
	content := jsonx.Open(nil).Raw("result", view.Result).String("resourceUri", view.URI).Raw("toolInput", orEmpty(input)).
		String("serverHash", serverHash(view.Server)).String("serverId", view.Server)
	return model.Activity{ID: id + "-view", Type: viewActivity, Content: content.Close()}
}

func serverHash(name string) string { return fmt.Sprintf("%x", md5.Sum([]byte(name))) }

func (e *encoder) snapshot(a model.Activity) {
	e.send(e.open("ACTIVITY_SNAPSHOT").String("messageId", a.ID).String("activityType", a.Type).Raw("content", a.Content).Flag("replace", true), "", nil)
}

// activity adds an activity to a client's history, in the place of any with its id.
func (h *history) activity(a model.Activity) {
	message := jsonx.Open(nil).String("id", a.ID).String("role", "activity").String("activityType", a.Type).
		Raw("content", a.Content).Optional("subagentRunId", a.Subagent).Close()
	if i, known := h.activities[a.ID]; known {
		h.messages[i] = message
		return
	}
	h.activities, h.messages = put(h.activities, a.ID, len(h.messages)), append(h.messages, message)
}

// drawing emits the A2UI messages in an activity or a tool's result, and reports whether there are any.
func drawing(content model.JSON, messageID string, emit emitter) bool {
	messages := jsonx.Parse(content).Value(operationsKey)
	if messages == nil {
		return false
	}
	data := model.Data{Name: model.UIData, Value: messages}
	if messageID != "" {
		data.Extra = codec.Extra(protocol, jsonx.Open(nil).String("messageId", messageID).Close())
	}
	emit(data)
	return true
}

// patchSurface applies a delta to a surface's activity, and reports whether it was one.
func (d *decoder) patchSurface(id string, patch model.JSON, emit emitter) bool {
	if d.surfaces[id] == nil {
		return false
	}
	content, err := model.Patch(d.surfaces[id], patch)
	if err != nil {
		emit(codec.Malformed("a delta does not apply to the surface in " + id))
		return true
	}
	d.surfaces[id] = content
	return drawing(content, id, emit)
}

// readUI finds out what the client draws, and makes its action a message.
func readUI(req *bridge.Request, forms bool) {
	req.Renderer = a2ui.Declared(req.Properties)
	req.Renderer.Forms = forms
	if slices.ContainsFunc(req.Context, func(c model.ContextItem) bool { return strings.HasPrefix(c.Description, schemaContext) }) {
		req.Renderer.Version = cmp.Or(req.Renderer.Version, model.UI09)
	}
	sent := jsonx.Parse(req.Properties).Value(actionKey)
	if sent == nil {
		return
	}
	if action := jsonx.Parse(sent).Value("userAction"); action != nil {
		// The middleware requires none of these.
		defaults := jsonx.Open(nil).String("sourceComponentId", "").String("timestamp", time.Now().UTC().Format(time.RFC3339)).Raw("context", orEmpty(nil))
		sent = jsonx.Open(nil).String("version", string(model.UI10)).Raw("action", jsonx.Open(nil).Merge(action).Merge(defaults.Close()).Close()).Close()
	}
	req.Messages = append(req.Messages, model.Message{
		ID: "a2ui-" + req.RunID, Role: model.User, Parts: []model.Part{model.Data{Name: model.UIData, Value: jsonx.Array([][]byte{sent})}},
	})
}

// withUI adds a call's action and its client's catalogs to the properties, unless they are there.
func withUI(properties []byte, call model.Call) []byte {
	added := map[string]model.JSON{}
	if call.Renderer.Catalogs != nil && call.Native.For(protocol) == nil {
		added = a2ui.Declare(call.Renderer)
	}
	for _, message := range call.New {
		for _, sent := range jsonx.Objects(message.UI()) {
			if action := sent.Value("action"); action != nil {
				added[actionKey] = jsonx.Open(nil).Raw("userAction", action).Close()
			} else {
				added[actionKey] = sent.Rest()
			}
		}
	}
	if len(added) == 0 {
		return properties
	}
	return jsonx.Open(nil).Merge(properties).Merge(jsonx.Marshal(added)).Close()
}

// side answers a view's request as the middleware does: with a run whose result is the answer, or an error.
func (in inbound) side(w http.ResponseWriter, r *http.Request, req bridge.Request, proxied model.JSON, e *encoder) {
	if _, err := in.Agent(r); err != nil {
		codec.Refuse(w, err)
		return
	}
	o := jsonx.Parse(proxied)
	result, err := in.Bridge.Side(r.Context(), req.Agent, model.SideCall{
		Server: cmp.Or(o.String("serverId"), o.String("serverHash")), Method: o.String("method"), Params: o.Value("params"),
		Header: r.Header, Native: codec.Extra(protocol, proxied),
	})
	if err != nil {
		result = jsonx.Open(nil).String("error", err.Error()).Close()
	}
	writeRun(w, e, model.RunStart{ThreadID: req.ThreadID}, model.End{Outcome: model.Finished, Result: result})
}

// writeRun answers with a run that has no content.
func writeRun(w http.ResponseWriter, e *encoder, start model.ChatEvent, end model.End) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache")
	_, _ = w.Write(e.Encode(e.Encode(e.Encode(nil, start), model.Accepted{}), end))
}

// proxy passes on a request for the agent's own middleware. It sends nothing else of the
// client's run, since an agent with no middleware would act on that unrecorded.
func (o *outbound) proxy(ctx context.Context, call model.SideCall, proxied model.JSON) (model.JSON, error) {
	body := jsonx.Open(nil).String("threadId", uuid.NewString()).String("runId", uuid.NewString()).String("protocolVersion", version).
		Raw("state", orEmpty(nil)).Array("messages", nil).Array("tools", nil).Array("context", nil).
		Raw("forwardedProps", jsonx.Open(nil).Raw(proxiedKey, proxied).Close()).Close()
	resp, err := o.endpoint.Post(ctx, &model.Call{Request: model.Request{Header: call.Header}}, body, nil, "text/event-stream")
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	for event, err := range codec.Decode(frame.NewEvents(resp.Body, o.eventSize).Next, new(decoder)) {
		switch end, _ := event.(model.End); {
		case err != nil:
			return nil, err
		case end.Err != nil:
			return nil, end.Err
		case end.Result != nil:
			return end.Result, nil
		}
	}
	return nil, model.Errorf(model.BadReply, "it did not answer the view's request")
}
