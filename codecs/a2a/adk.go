package a2a

import (
	"cmp"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A2A has no reasoning, calls or approvals. These are the metadata keys, part
// types and function names with which Google's Agent Development Kit carries them.
const (
	adkThought     = "adk_thought"
	adkPartial     = "adk_partial"
	adkType        = "adk_type"
	adkLongRunning = "adk_is_long_running"
	adkUsage       = "adk_usage_metadata"

	adkCall     = "function_call"
	adkResponse = "function_response"

	adkConfirmation = "adk_request_confirmation"
	adkInput        = "adk_request_input"
	adkCredential   = "adk_request_credential" //nolint:gosec // a function's name

	// adkUnconfirmed begins the error that stands in for a result until the call is approved.
	adkUnconfirmed = "This tool call requires confirmation"
)

// function is the data of a call or of a response.
type function struct {
	ID       string     `json:"id"`
	Name     string     `json:"name"`
	Args     model.JSON `json:"args,omitzero"`
	Response model.JSON `json:"response,omitzero"`
}

// userRequest has the arguments of all three requests to the user.
type userRequest struct {
	Call         function      `json:"originalFunctionCall,omitzero"`
	Confirmation *confirmation `json:"toolConfirmation,omitzero"`
	Message      string        `json:"message,omitzero"`
	Schema       model.JSON    `json:"response_schema,omitzero"`
	Auth         struct {
		Credential struct {
			OAuth2 struct {
				URI string `json:"authUri"`
			} `json:"oauth2"`
		} `json:"exchangedAuthCredential"`
	} `json:"authConfig,omitzero"`
}

type confirmation struct {
	Hint    string     `json:"hint"`
	Payload model.JSON `json:"payload,omitzero"`
}

type adkTokens struct {
	Input     int64 `json:"promptTokenCount,omitzero"`
	Output    int64 `json:"candidatesTokenCount,omitzero"` // without Thoughts
	Thoughts  int64 `json:"thoughtsTokenCount,omitzero"`
	CacheRead int64 `json:"cachedContentTokenCount,omitzero"`
	Total     int64 `json:"totalTokenCount,omitzero"`
}

// functionIn returns a part's function and its type, which is empty for any other part.
func functionIn(part *a2a.Part) (f function, partType string) {
	partType, _ = jsonx.Unquote(member(part.Metadata, adkType))
	if partType != adkCall && partType != adkResponse {
		return f, ""
	}
	data := jsonx.Parse(dataOf(part))
	f = function{ID: data.String("id"), Name: data.String("name"), Args: data.Value("args"), Response: data.Value("response")}
	f.ID = cmp.Or(f.ID, f.Name) // Gemini's calls may have no id
	return f, partType
}

func (f function) part(partType string, n note) *a2a.Part {
	return dataPart(jsonx.Marshal(f), n.addTo(with(nil, adkType, jsonx.Quote(partType))))
}

// asObject wraps a value as ADK does, which takes only objects as arguments and responses.
func asObject(value model.JSON) (object model.JSON, wrapped bool) {
	if jsonx.IsObject(value) {
		return value, false
	}
	return jsonx.Open(nil).Raw("result", value).Close(), true
}

func (n note) unwrap(object model.JSON) model.JSON {
	if n.Wrapped {
		return jsonx.Parse(object).Raw("result")
	}
	return object
}

// toolName keeps a tool from passing for a request to the user.
func toolName(call model.ToolCallContext) string {
	if isUserRequest(call.Label()) {
		return "tool"
	}
	return call.Label()
}

func callPart(call model.ToolCallContext) *a2a.Part {
	f, n := function{ID: call.ID, Name: toolName(call)}, callNote(call)
	f.Args, n.Wrapped = asObject(call.Input)
	if f.Name != call.Name {
		n.Value = jsonx.Quote(call.Name)
	}
	part := f.part(adkCall, n)
	if call.Executor == model.ByClient {
		part.SetMeta(adkLongRunning, true)
	}
	return part
}

func (f function) call(n note) model.ToolCallContext {
	if name, ok := jsonx.Unquote(n.Value); ok {
		f.Name = name
	}
	return n.call(f.ID, f.Name, n.unwrap(f.Args))
}

func isUserRequest(name string) bool {
	return name == adkConfirmation || name == adkInput || name == adkCredential
}

func resultPart(name string, result model.ToolResult, n note) *a2a.Part {
	f := function{ID: result.ID, Name: name}
	n.Denied, n.Files, n.Native = result.Denied, noteFiles(result.Files), nativeOf(result.Extra)
	f.Response, n.Wrapped = asObject(result.Output)
	switch {
	case result.Error != "":
		f.Response, n.Wrapped, n.Value = jsonx.Open(nil).String("error", result.Error).Close(), false, result.Output
	case errorIn(result.Output) != "": // output that would read as a failure
		f.Response, n.Wrapped = jsonx.Open(nil).Raw("result", result.Output).Close(), true
	}
	return f.part(adkResponse, n)
}

func (f function) result(n note) model.ToolResult {
	result := model.ToolResult{ID: f.ID, Output: n.unwrap(f.Response), Denied: n.Denied, Files: n.files(), Extra: n.Native.extra()}
	if result.Error = errorIn(f.Response); result.Error != "" {
		result.Output = n.Value
	}
	return result
}

// errorIn returns the text of a response that is {"error": TEXT} and nothing else.
func errorIn(response model.JSON) string {
	o := jsonx.Parse(response)
	if text := o.String("error"); text != "" && o.Rest() == nil {
		return text
	}
	return ""
}

func askPart(ask model.Ask) *a2a.Part {
	if ask.Kind == model.ClientTool {
		ask.Call.Executor = model.ByClient
		return callPart(ask.Call)
	}
	request := userRequest{Message: ask.Prompt, Schema: ask.Schema}
	request.Auth.Credential.OAuth2.URI = ask.URL
	if ask.Kind == model.Approval {
		request.Message, request.Confirmation = "", &confirmation{Hint: ask.Prompt, Payload: keptIn(ask.Extra).Payload}
		if ask.Call.ID != "" {
			request.Call = function{ID: ask.Call.ID, Name: ask.Call.Label()}
			request.Call.Args, _ = asObject(ask.Call.Input)
		}
	}
	part := function{ID: ask.ID, Name: requestNames[ask.Kind], Args: jsonx.Marshal(request)}.part(adkCall, askNote(ask))
	part.SetMeta(adkLongRunning, true)
	return part
}

var requestNames = map[model.AskKind]string{model.Approval: adkConfirmation, model.Input: adkInput, model.SignIn: adkCredential}

// ask reads a request to the user.
func (f function) ask(n note) model.Ask {
	var request userRequest
	_ = jsonx.Unmarshal(f.Args, &request) // a request that cannot be read is still asked
	ask := n.ask(f.ID)
	ask.Prompt, ask.URL = request.Message, request.Auth.Credential.OAuth2.URI
	if !jsonx.IsNull(request.Schema) {
		ask.Schema = request.Schema
	}
	for askKind, name := range requestNames {
		if name == f.Name {
			ask.Kind = askKind
		}
	}
	if c := request.Confirmation; c != nil {
		ask.Prompt = c.Hint
		if !jsonx.IsNull(c.Payload) {
			ask.Extra = kept{Payload: c.Payload}.extra()
		}
	}
	if ask.Call.ID == "" && request.Call.Name != "" {
		ask.Call = request.Call.call(note{Executor: model.ByAgent})
		ask.Call.ID = cmp.Or(ask.Call.ID, f.ID)
	}
	return ask
}

// answerPart answers the ask that its receiver knows by this id.
func answerPart(id string, answer model.Answer) *a2a.Part {
	granted := answer.Verdict == model.Granted
	var n note
	if !granted {
		n.Verdict = answer.Verdict
	}
	switch answer.Ask.Kind {
	case model.ClientTool:
		result := *cmp.Or(answer.Result(), &model.ToolResult{})
		result.ID = id
		return resultPart(toolName(answer.Ask.Call), result, n)
	case model.Approval:
		n.Option, n.Value, n.Error, n.Native = answer.Option, answer.Value, answer.Reason, nativeOf(answer.Extra)
		response := jsonx.Open(nil).Raw("confirmed", jsonx.Marshal(granted)).Raw("payload", keptIn(answer.Extra).Payload)
		return function{ID: id, Name: adkConfirmation, Response: response.Close()}.part(adkResponse, n)
	default:
		result := model.ToolResult{ID: id, Output: answer.Value, Files: answer.Files, Extra: answer.Extra}
		if !granted {
			result.Error = cmp.Or(answer.Reason, "The user did not answer.")
		}
		return resultPart(requestNames[answer.Ask.Kind], result, n)
	}
}

// answerIn reads a part of a user's message that claims to answer an ask.
func answerIn(part *a2a.Part) (answer model.Answer, ok bool) {
	f, partType := functionIn(part)
	if partType != adkResponse {
		return geminiAnswerIn(part)
	}
	n, _ := noteIn(part.Metadata)
	result, response := f.result(n), jsonx.Parse(f.Response)
	answer = model.Answer{Ask: model.Ask{ID: f.ID}, Value: result.Output, Files: result.Files, Reason: result.Error, Extra: result.Extra}
	switch {
	case f.Name == adkConfirmation:
		answer.Verdict, answer.Value, answer.Option, answer.Reason = model.Declined, nil, n.Option, n.Error
		answer.Extra = cmp.Or(answer.Extra, kept{Payload: response.Value("payload")}.extra())
		if response.Bool("confirmed") {
			answer.Verdict, answer.Value = model.Granted, n.Value
		}
	case isUserRequest(f.Name) && result.Error != "":
		answer.Verdict = model.Declined
	case f.Name == adkInput:
		if value := response.Raw("result"); value != nil && response.Rest() == nil {
			answer.Value = value
		}
	}
	if n.Verdict == model.Declined || n.Verdict == model.Dismissed {
		answer.Verdict = n.Verdict
	}
	return answer, true
}

// function takes a call or a response from the agent. In the status of a paused
// task, every call is one for the client to answer.
func (d *decoder) function(part *a2a.Part, f function, partType string, paused bool) {
	n, _ := noteIn(part.Metadata)
	longRunning := flag(part.Metadata, adkLongRunning)
	switch {
	case partType == adkCall && isUserRequest(f.Name):
		d.hold(f.ask(n))
	case partType == adkCall:
		call := f.call(n)
		if longRunning || paused {
			call.Executor = model.ByClient
			d.hold(model.Ask{ID: call.ID, Kind: model.ClientTool, Call: call, Subagent: call.Subagent})
		} else if !d.bridged {
			call.Executor = model.ByAgent
		}
		if !paused {
			d.event(model.ToolInput{Call: call})
		}
	case isUserRequest(f.Name):
		d.release(f.ID)
	case !d.bridged && strings.HasPrefix(errorIn(f.Response), adkUnconfirmed):
	case longRunning: // what the tool returned on starting; its result is the client's to give
		if !paused {
			d.event(model.ToolProgress{ID: f.ID, Output: f.Response})
		}
	default:
		d.release(f.ID)
		d.event(f.result(n))
	}
}

func adkUsageOf(usage []model.Usage) model.JSON {
	var sum adkTokens
	for _, u := range usage {
		sum.Input += u.Input
		sum.Output += max(0, u.Output-u.Reasoning)
		sum.Thoughts += u.Reasoning
		sum.CacheRead += u.CacheRead
		sum.Total += cmp.Or(u.Total, u.Input+u.Output)
	}
	return jsonx.Marshal(sum)
}

// addUsage counts one call of a model. Agents repeat the latest figures on later events.
func (d *decoder) addUsage(value model.JSON) {
	var tokens adkTokens
	if value == nil || jsonx.Unmarshal(value, &tokens) != nil || tokens == d.lastTokens {
		return
	}
	d.lastTokens = tokens
	d.usage.Input += tokens.Input
	d.usage.Output += tokens.Output + tokens.Thoughts
	d.usage.Reasoning += tokens.Thoughts
	d.usage.CacheRead += tokens.CacheRead
	d.usage.Total += tokens.Total
}
