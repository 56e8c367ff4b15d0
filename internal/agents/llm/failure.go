package llm

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A failure is a call of the model that brought no whole reply.
type failure struct {
	err *model.Error
	// status is 0 unless the provider answered with an HTTP error. body is its error as it was sent.
	status int
	body   string
}

func (f *failure) Error() string { return f.err.Error() }

// Providers have no common codes, so the cause of an error is read from its words. A refusal
// that matches nothing here is still mended, by trying what the request can do without.
var (
	saysOverflow = anyCase(`context.?(length|window|size|limit)|(prompt|input|conversation) is too long|too many (input )?tokens|` +
		`token count.{0,40}exceeds|maximum (prompt|input|model) length|exceeds max length|reduce the length|exceeded model token limit|range of input length|model_length`)
	saysBusy = anyCase(`overloaded|rate.?limit|server_error|api_error|unavailable|resource.exhausted|"code": ?"?(429|50\d|529)\b`)
	// saysBadCall is a server that could not parse what its model wrote.
	saysBadCall        = anyCase(`MALFORMED_FUNCTION_CALL|error parsing tool call|tool_use_failed`)
	saysStaleReasoning = anyCase(`signature|thinking.{0,2} blocks?|encrypted.content|of type 'reasoning'|reasoning_details`)
	saysContent        = anyCase(`image|\bfile\b|document|\bpdf|audio|media.type|base64|content.?(filter|policy|management)|flagged|moderation|` +
		`usage polic|safety|invalid.prompt|inappropriate|content exists risk|non-empty|whitespace|too large`)
	// saysForbiddenContent is OpenRouter's moderation, or a file of Gemini's that has expired.
	saysForbiddenContent = anyCase(`flagged|moderation|access the file`)
	saysMedia            = anyCase(`image|audio`)
	saysBadKey           = anyCase(`api.key`)
	saysSetUp            = anyCase(`api.key|credit|billing|quota|(unsupported|unknown|unrecognized) (parameter|value|request argument)|does not support tools|reasoning_effort`)
	// namesTool finds the place of a tool that the provider cannot take.
	namesTool = anyCase(`function_?declarations\[(\d+)\]|\btools[.\[](\d+)`)
	// saysNoTools is what GPT-5.6 and later say to tools in Chat Completions.
	saysNoTools = anyCase(`tools with reasoning_effort are not supported`)
)

// inStream reports whether the provider took the request, and then sent an error.
func (f *failure) inStream() bool { return f.status == 0 && f.body != "" }

// transient reports whether the same request may well succeed. An HTTP error has had its retries from the SDK.
func (f *failure) transient() bool {
	if saysBadCall().MatchString(f.err.Code + f.body) {
		return f.status < http.StatusInternalServerError
	}
	return f.inStream() && saysBusy().MatchString(f.body) && !f.overflow()
}

// rejected reports whether the provider found fault with the request.
func (f *failure) rejected() bool {
	switch f.status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
		return true
	case http.StatusForbidden:
		return saysForbiddenContent().MatchString(f.body)
	case http.StatusInternalServerError: // llama.cpp and Ollama answer so to an image that they cannot read
		return saysMedia().MatchString(f.body)
	default:
		return f.err.Kind == model.Refused || f.inStream() && !f.transient()
	}
}

// overflow reports whether the request is more than the model takes.
func (f *failure) overflow() bool {
	if f.status == http.StatusTooManyRequests { // no wait helps a request that is above the limit for a minute
		return strings.Contains(f.body, "Request too large")
	}
	return saysOverflow().MatchString(f.err.Code + " " + f.body)
}

// blamesContent reports whether the provider clearly objects to something in the conversation.
func (f *failure) blamesContent() bool {
	if f.err.Kind == model.Refused || f.overflow() || f.status == http.StatusRequestEntityTooLarge {
		return true
	}
	return f.rejected() && !f.blamesSetUp() && saysContent().MatchString(f.body)
}

// blamesSetUp reads only the start of the error, since some go on to quote the conversation.
func (f *failure) blamesSetUp() bool {
	const start = 200
	return saysSetUp().MatchString(f.err.Said[:min(len(f.err.Said), start)])
}

// tool returns the place among the request's tools of the one that the error names, or -1.
func (f *failure) tool() int {
	matches := namesTool().FindAllStringSubmatch(f.body, 2)
	if len(matches) == 0 {
		return -1
	}
	// Gemini writes tools[0].function_declarations[N].
	if last := matches[len(matches)-1]; last[1] != "" {
		matches[0] = last
	}
	i, err := strconv.Atoi(matches[0][1] + matches[0][2])
	if err != nil {
		return -1
	}
	return i
}

// advise says what to do about an error that only whoever runs the bridge can mend.
func (f *failure) advise(r *run, req Request) {
	denied := f.status == http.StatusUnauthorized || f.status == http.StatusForbidden
	callersKey := slices.ContainsFunc(r.target.Settings.ForwardHeaders, func(name string) bool {
		name = strings.ToLower(name)
		return (name == "authorization" || strings.HasSuffix(name, "api-key")) && r.call.Header.Get(name) != ""
	})
	switch {
	case denied && f.rejected():
		f.err.Kind, f.err.Detail = model.Refused, "the provider refused something in the conversation"
	case denied && !callersKey, f.status == http.StatusBadRequest && f.blamesSetUp() && saysBadKey().MatchString(f.err.Said):
		f.err.Kind = model.AgentFailed
		f.err.Detail = fmt.Sprintf("the model's provider refused the bridge's own credentials; whoever runs the bridge should check %s and what it may use", cmp.Or(r.provider.Credentials, r.keyVariables[0]))
	case saysNoTools().MatchString(f.body):
		f.err.Detail = fmt.Sprintf("this model takes tools in Chat Completions only if it does not reason; use the target openai-responses:%s, or set options: {reasoning_effort: none}", req.Model)
	}
}

// complaint takes the message out of an error body. A gateway's may wrap that of the provider behind it.
func complaint(body string) string {
	parsed := jsonx.Parse([]byte(body))
	if list := jsonx.Objects([]byte(body)); len(list) > 0 {
		parsed = list[0]
	}
	if inner := parsed.Value("error"); jsonx.IsObject(inner) {
		parsed = jsonx.Parse(inner)
	}
	message := cmp.Or(parsed.String("message"), parsed.String("error"), parsed.String("detail"), body)
	metadata := parsed.Object("metadata")
	if raw := metadata.Value("raw"); raw != nil {
		message += ": " + strings.TrimPrefix(metadata.String("provider_name")+": ", ": ") + complaint(jsonx.ToText(raw))
	}
	return message
}
