package check

import (
	"time"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
)

var (
	rpcStray = rule{"jsonrpc/stray-output", validEvents, "An agent writes nothing but JSON-RPC 2.0 messages; a log goes to standard error.",
		"A strict client drops the connection. Others skip the line, and lose any message that shares it."}
	rpcShape   = rule{"jsonrpc/shape", validEvents, "A response has either a result, or an error with a code and a message.", "It fails the call, or waits for ever."}
	rpcUnasked = rule{"jsonrpc/response-id", oneEnding, "A request gets one response, which has its id.", "It drops the response. If that was the only one, it waits for ever."}
)

// A request is one that the agent has been sent.
type request struct {
	method string
	params *jsonx.Object
	// cancelled is when it was asked to stop, if it was.
	cancelled time.Time
}

// requests are those that wait for a response, by id.
type requests map[string]*request

// sent notes a message to the agent, and returns it if it calls a method.
func (waiting requests) sent(data []byte) *request {
	o := jsonx.Parse(data)
	if o.String("method") == "" {
		return nil
	}
	call := &request{method: o.String("method"), params: o.Object("params")}
	if id := o.Peek("id"); id != nil {
		waiting[string(id)] = call
	}
	return call
}

// find returns a waiting request that fits.
func (waiting requests) find(fits func(*request) bool) *request {
	for _, call := range waiting {
		if fits(call) {
			return call
		}
	}
	return nil
}

// message judges the envelope of what the agent sent. It returns nil if that is no message.
func (r *Report) message(data []byte) *rpc.Message {
	m := new(rpc.Message)
	if m.Parse(data, false) != nil {
		r.broke(rpcStray, data, "")
		return nil
	}
	if m.Err != nil && m.Result != nil {
		r.broke(rpcShape, data, "it has both")
	} else if m.Err != nil {
		r.fits(rpcShape, data, "the error", jsonx.Parse(data).Object("error"), "code:number message:string")
	}
	return m
}

// answered returns the request that a response settles, or nil.
func (r *Report) answered(waiting requests, m *rpc.Message, data []byte) *request {
	call := waiting[string(m.ID)]
	// An error has no id if the request could not be read.
	if delete(waiting, string(m.ID)); call == nil && (m.Err == nil || !jsonx.IsNull(m.ID)) {
		r.broke(rpcUnasked, data, "no request with the id "+string(m.ID)+" is waiting")
	}
	return call
}

// blocks are the kinds of content that ACP and MCP share.
var blocks = map[string]shape{
	"text":          "text:string",
	"image":         "data:string mimeType:string",
	"audio":         "data:string mimeType:string",
	"resource_link": "uri:string name:string",
	"resource":      "resource:object",
}

func (r *Report) block(rule rule, event []byte, block *jsonx.Object) {
	r.fits(rule, event, "a content block", block, "type:'text'|'image'|'audio'|'resource_link'|'resource' "+blocks[block.String("type")])
}
