package check

import (
	"bytes"
	"maps"
	"mime"
	"net/http"
	"slices"

	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
)

// A protocol is what differs between the checks of two kinds of agent.
type protocol struct {
	newJudge func(*Report) judge
	// replies picks what answers the user's message, without discovery and the like.
	replies func([]capture.Exchange) []capture.Exchange
	// noDiscovery and noReplay say why the protocol has none to test.
	noDiscovery, noReplay string
	// replaysLive says that a replay is of a run in progress, and not of a thread at rest.
	replaysLive bool
}

var protocols = map[string]protocol{
	"a2a": {newJudge: newA2A, replies: a2aReplies, replaysLive: true},
	"acp": {newJudge: newACP, replies: after("session/prompt")},
	"agui": {
		newJudge: newAGUI, replies: successes(http.MethodPost),
		noDiscovery: "AG-UI has no route that describes an agent", noReplay: "AG-UI has no way to ask for a run again",
	},
	"aisdk": {
		newJudge: newAISDK, replies: successes(http.MethodPost),
		noDiscovery: "the AI SDK has no route that describes an agent", noReplay: "an AI SDK agent cannot advertise a route to resume by",
	},
	"mcp":     {newJudge: newMCP, replies: after("tools/call"), noReplay: "an MCP server cannot advertise that it resumes streams"},
	"agentui": {replies: successes(http.MethodGet)},
}

// Recordable lists the kinds of agent that [Record] takes.
func Recordable() []string { return slices.Sorted(maps.Keys(protocols)) }

// Checkable lists the kinds of agent that [Run] takes.
func Checkable() []string {
	return slices.DeleteFunc(Recordable(), func(kind string) bool { return protocols[kind].newJudge == nil })
}

// A judge holds an agent's frames against the rules of its protocol. It sees all
// that passes, in order, and so knows the ids of earlier turns.
type judge interface {
	see(x capture.Exchange, in *turn)
}

// A cancelJudge is that of a protocol which has a request to cancel.
type cancelJudge interface {
	// cancelled says how that request was taken, if there was one.
	cancelled() (status Status, note string)
}

func succeeded(x capture.Exchange) bool { return x.Verb == "" || x.Status/100 == 2 }

func methodOf(x capture.Exchange) string { return jsonx.Parse(x.Sent).String("method") }

func mediaType(x capture.Exchange) string {
	given, _, _ := mime.ParseMediaType(x.Header.Get("Content-Type"))
	return given
}

func successes(verb string) func([]capture.Exchange) []capture.Exchange {
	return func(all []capture.Exchange) []capture.Exchange {
		return slices.DeleteFunc(slices.Clone(all), func(x capture.Exchange) bool { return x.Verb != verb || !succeeded(x) })
	}
}

// after picks what came once a JSON-RPC method had been called, and streams that were open already.
func after(method string) func([]capture.Exchange) []capture.Exchange {
	return func(all []capture.Exchange) (picked []capture.Exchange) {
		called := false
		for _, x := range all {
			called = called || methodOf(x) == method
			if (called || x.Verb == http.MethodGet) && succeeded(x) && len(x.Got) > 0 {
				picked = append(picked, x)
			}
		}
		return picked
	}
}

// framesOf splits a reply: into the data of its events, the lines of a data stream, or one JSON value.
func framesOf(x capture.Exchange) (frames [][]byte) {
	body := bytes.TrimSpace(bytes.TrimPrefix(x.Got, []byte("\uFEFF")))
	next := frame.NewEvents(bytes.NewReader(x.Got), len(x.Got)+1).Next
	switch {
	case len(body) == 0:
		return nil
	case x.Verb == "" || body[0] == '{':
		return [][]byte{body}
	case isDataStream(x):
		next = frame.NewLines(bytes.NewReader(body), len(body)+1).Next
	}
	for data, err := next(); err == nil; data, err = next() {
		if len(data) > 0 {
			frames = append(frames, bytes.Clone(data))
		}
	}
	// Hanging up may have cut the last in two.
	if !x.Ended && len(frames) > 0 && !bytes.HasSuffix(x.Got, []byte("\n")) {
		frames = frames[:len(frames)-1]
	}
	return frames
}

// isDataStream tells the CODE:JSON lines of AI SDK 4 from server-sent events.
func isDataStream(x capture.Exchange) bool {
	body := bytes.TrimLeft(x.Got, "\uFEFF\r\n")
	return x.Verb != "" && len(body) > 1 && body[0] != ':' && body[1] == ':'
}

// last returns the last frame of a reply, or all of one that has none.
func last(x capture.Exchange) []byte {
	if frames := framesOf(x); len(frames) > 0 {
		return frames[len(frames)-1]
	}
	return x.Got
}

var (
	notEventStream = rule{"http/content-type", validEvents, "A stream of events has the content type text/event-stream.",
		"A lenient client reads it anyway. Proxies may hold it back until it is complete."}
	streamLeftOpen = rule{"http/left-open", oneEnding, "The response is closed after the last event.",
		"It reads until the response is closed, and shows the agent as busy meanwhile."}
)

// stream judges the response around a stream of events that has had its ending.
func (r *Report) stream(x capture.Exchange, in *turn) {
	if given := mediaType(x); given != "text/event-stream" {
		r.warn(notEventStream, []byte("Content-Type: "+given), "")
	}
	if !x.Ended && !in.cut {
		r.warn(streamLeftOpen, last(x), "")
	}
}
