package check

import (
	"net/http"
	"strconv"

	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/jsonx"
)

var (
	mcpGreeting = rule{"mcp/discovery", discovery, "A server says which versions it speaks and what it can do, and lists each tool with a schema of an object.",
		"The official SDKs refuse the result, so the host has none of its tools."}
	mcpShape    = rule{"mcp/shape", validEvents, "A message has the fields that the schema requires.", "The official SDKs refuse the message, and fail the call if it is the result."}
	mcpToken    = rule{"mcp/progress-token", order, "Progress has the token of a request that is not answered yet.", "It drops the notification, and may report an error."}
	mcpProgress = rule{"mcp/progress", order, "Progress increases with each notification.", "Its progress bar stands still or runs backwards."}
)

var mcpResults = map[string]shape{
	"initialize":      "protocolVersion:string capabilities:object serverInfo:object",
	"server/discover": "supportedVersions:array capabilities:object",
	"tools/list":      "tools:array",
}

type mcp struct {
	*Report
	waiting  requests // of a process
	progress map[string]float64
}

func newMCP(r *Report) judge {
	return &mcp{Report: r, waiting: requests{}, progress: map[string]float64{}}
}

func (j *mcp) see(x capture.Exchange, _ *turn) {
	waiting := j.waiting
	if x.Verb != "" {
		waiting = requests{}
	}
	if call := waiting.sent(x.Sent); call != nil { // each round of a call counts anew
		delete(j.progress, string(call.params.Object("_meta").Peek("progressToken")))
	}
	if !succeeded(x) || x.Status == http.StatusAccepted || x.Verb == http.MethodDelete {
		return
	}
	// A stream of the server's own may hold anything, in no known order to the requests.
	apart := x.Verb == http.MethodGet
	for _, data := range framesOf(x) {
		if apart && !jsonx.IsObject(data) {
			continue
		}
		switch m := j.message(data); {
		case m == nil:
		case m.Method == "notifications/progress":
			j.progressed(data, jsonx.Parse(m.Params), waiting, apart)
		case m.Method == "elicitation/create":
			j.fits(mcpShape, data, m.Method, jsonx.Parse(m.Params), "message:string")
		case m.Method == "" && !apart:
			if call := j.answered(waiting, m, data); call != nil && m.Err == nil {
				j.result(data, call.method, jsonx.Parse(m.Result))
			}
		}
	}
}

func (j *mcp) progressed(data []byte, params *jsonx.Object, waiting requests, apart bool) {
	if !j.fits(mcpShape, data, "progress", params, "progressToken:string|number progress:number total?:number message?:string") {
		return
	}
	token := params.Peek("progressToken")
	if !apart && waiting.find(func(call *request) bool { return jsonx.Equal(call.params.Object("_meta").Peek("progressToken"), token) }) == nil {
		j.broke(mcpToken, data, "")
	}
	value, _ := strconv.ParseFloat(string(params.Peek("progress")), 64) // it is a number
	if before, known := j.progress[string(token)]; known && value <= before {
		j.broke(mcpProgress, data, "it was "+strconv.FormatFloat(before, 'g', -1, 64)+" before")
	}
	j.progress[string(token)] = value
}

func (j *mcp) result(data []byte, method string, result *jsonx.Object) {
	j.fits(mcpGreeting, data, "the result of "+method, result, mcpResults[method])
	switch {
	case method == "tools/list":
		for _, tool := range result.Objects("tools") {
			_ = j.fits(mcpGreeting, data, "a tool", tool, "name:string inputSchema:object") &&
				j.fits(mcpGreeting, data, "the schema of "+tool.String("name"), tool.Object("inputSchema"), "type:'object'")
		}
	case method == "tools/call" && result.String("resultType") != "input_required":
		j.fits(mcpShape, data, "the result", result, "content:array isError?:boolean")
		for _, block := range result.Objects("content") {
			j.block(mcpShape, data, block)
		}
	}
}
