package codec

import (
	"regexp"
	"sync"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// JSONRPC stands for both a2a and mcp, which one reply cannot tell apart.
const JSONRPC = "jsonrpc"

// The types of the events with which a reply of each kind may begin.
var (
	aguiOpening = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(RUN|STEP|TEXT_MESSAGE|TOOL_CALL|STATE|MESSAGES)_[A-Z]+$`)
	})
	aisdkOpening = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(start|start-step|(text|reasoning|tool-input)-(start|delta)|data-.+)$`)
	})
)

// The words in which servers of each kind refuse a request of another.
var (
	aguiRefusal  = regexp.MustCompile(`(?s)RunAgentInput|thread(Id|_id)\b.*run(Id|_id)\b`)
	aisdkRefusal = regexp.MustCompile(`UIMessage|submit-message|\bAI_[A-Za-z]+Error`)
)

// KindOfEvent returns the kind of agent that begins a reply with this event, or nothing.
func KindOfEvent(event []byte) string {
	o := jsonx.Parse(event)
	switch eventType := o.String("type"); {
	case o.String("jsonrpc") == "2.0":
		return JSONRPC
	case aguiOpening().MatchString(eventType):
		return "agui"
	case aisdkOpening().MatchString(eventType), eventType == "error" && o.Peek("errorText") != nil:
		return "aisdk"
	default:
		return ""
	}
}

// KindOfRefusal returns the kind of agent that refuses a request in these words, or nothing.
func KindOfRefusal(said string) string {
	switch {
	case KindOfEvent([]byte(said)) == JSONRPC:
		return JSONRPC
	case aguiRefusal.MatchString(said):
		return "agui"
	case aisdkRefusal.MatchString(said):
		return "aisdk"
	default:
		return ""
	}
}

// CheckOpening returns an error if the first event of a reply is that of another kind of agent.
func CheckOpening(kind string, event []byte) error {
	if advice := kindAdvice(kind, KindOfEvent(event)); advice != "" {
		return model.Errorf(model.BadReply, "its reply is in another protocol%s", advice)
	}
	return nil
}

// kindAdvice continues the error of an agent that was called as one kind, and answered as another.
func kindAdvice(called, found string) string {
	switch found {
	case "", called:
		return ""
	case JSONRPC:
		return "; it speaks JSON-RPC, so name it as a2a:URL or mcp:URL#TOOL"
	default:
		return "; it seems to be of the kind " + found + ", so name it as " + found + ":URL"
	}
}
