package openai

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"

	"agentbridge/bridge"
	"agentbridge/model"
)

const (
	// The search for a thread goes through the caller's latest threads, and reads those that began alike.
	firstPage      = 10
	mostThreads    = 2000
	mostCandidates = 64
)

// threads finds a conversation from its history, since the protocol has no id for
// it. A request continues the thread whose transcript, as this route shows it, is
// the request's history up to its last reply. That makes the thread longer, so the
// same history fits it only once; any other request starts a thread of its own.
type threads struct {
	bridge *bridge.Bridge
	locks  [256]sync.Mutex // make finding and continuing one step
}

// start takes a request with the whole history. user is the client's name for its user, if it gave one.
func (t *threads) start(ctx context.Context, req bridge.Request, user string) (*bridge.Run, error) {
	all := req.Messages
	seen := len(all)
	for seen > 0 && all[seen-1].Role != model.Assistant {
		seen--
	}
	lines := outline(all)
	if len(lines) == 0 || !slices.ContainsFunc(all[seen:], hasInput) && (seen == 0 || len(results(all[seen-1])) == 0) {
		return nil, model.Errorf(model.Invalid, "messages must end with a message of the user, or with the result of a tool")
	}
	if chat := chatID(req.Header); chat != "" {
		return t.startChat(ctx, req, chat, seen)
	}
	opening := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", req.Principal, user, lines[0]))
	family := fmt.Sprintf("chat-%x-", opening[:8])
	req.ThreadID, req.Whole = family+rand.Text(), true
	if seen == 0 {
		return t.bridge.Start(ctx, req)
	}

	lock := &t.locks[opening[0]]
	lock.Lock()
	defer lock.Unlock()
	id, turns, err := t.find(ctx, req, family, outline(all[:seen]))
	if err != nil {
		return nil, err
	}
	if id != "" {
		req = continuing(req, id, seen, turns)
	}
	return t.bridge.Start(ctx, req)
}

// continuing cuts a request down to what a thread does not have: the messages from seen on.
func continuing(req bridge.Request, thread string, seen int, turns []bridge.TurnLog) bridge.Request {
	all := req.Messages
	system := slices.DeleteFunc(slices.Clone(all[:seen]), func(m model.Message) bool { return m.Role != model.System })
	req.ThreadID, req.Whole, req.Messages, req.Answers = thread, false, slices.Concat(system, all[seen:]), results(all[seen-1])

	// The agent needs the documents around a message, but an answer must stand alone.
	events := turns[len(turns)-1].Events
	end, _ := events[len(events)-1].(model.End)
	for i, message := range req.Messages {
		if typed, wrapped := withoutRetrieval(message.Text()); wrapped && message.Role == model.User && model.ReadReply(end.Asks, typed) != nil {
			req.Messages[i].Parts = []model.Part{model.Text{Text: typed}}
		}
	}
	return req
}

func hasInput(message model.Message) bool {
	return message.Role == model.User && len(message.Parts) > 0
}

func results(message model.Message) (answers []model.Answer) {
	for _, part := range message.Parts {
		if use, ok := part.(model.ToolUse); ok && use.Result != nil {
			answers = append(answers, model.Answer{Ask: model.Ask{ID: use.Call.ID, Kind: model.ClientTool}, Verdict: model.Granted, Value: use.Result.Output})
		}
	}
	return answers
}

// find returns the thread that has a history, with its turns, or no id.
func (t *threads) find(ctx context.Context, req bridge.Request, family string, want []string) (string, []bridge.TurnLog, error) {
	query := bridge.Query{Principal: req.Principal, Agent: req.Agent, Limit: firstPage}
	for listed, read := 0, 0; listed < mostThreads; query.Limit *= 4 {
		list, err := t.bridge.Threads(ctx, query)
		if err != nil {
			return "", nil, err
		}
		for _, thread := range list {
			query.After = thread.Cursor
			listed++
			if !strings.HasPrefix(thread.ID, family) {
				continue
			}
			if read == mostCandidates {
				return "", nil, nil
			}
			read++
			turns, err := t.history(ctx, thread.ThreadKey)
			if err != nil {
				return "", nil, err
			}
			if shown, whole := shown(turns); whole && slices.Equal(shown, want) {
				return thread.ID, turns, nil
			}
		}
		if len(list) < query.Limit {
			break
		}
	}
	return "", nil, nil
}

// history returns no turns for a thread that is not there.
func (t *threads) history(ctx context.Context, key bridge.ThreadKey) ([]bridge.TurnLog, error) {
	turns, err := t.bridge.History(ctx, key)
	if err != nil && model.AsError(err, model.Internal).Kind == model.NotFound {
		return nil, nil
	}
	return turns, err
}

// shown returns the outline of a thread as its client has it, and whether its last reply was completed.
func shown(turns []bridge.TurnLog) (lines []string, whole bool) {
	r := reply{report: func(model.Report) {}}
	for _, turn := range turns {
		from := 0
		for i, event := range turn.Events {
			switch e := event.(type) {
			case model.RunStart:
				lines, from, whole = append(lines, outline(slices.Concat(e.Adopted, e.Input))...), i, false
			case model.End:
				content, _ := r.read(turn.Events[from : i+1])
				message := model.Message{Role: model.Assistant, Parts: []model.Part{model.Text{Text: content}}}
				for _, call := range r.calls {
					message.Parts = append(message.Parts, model.ToolUse{Call: call})
				}
				_, failure := r.outcome()
				lines, whole = append(lines, outline([]model.Message{message})...), failure == nil
			}
		}
	}
	return lines, whole
}

// outline has a line for each message, with what front ends keep as it was. They
// change white space, and many write the time into the system prompt.
func outline(messages []model.Message) (lines []string) {
	for _, message := range messages {
		words := strings.Fields(keptText(message))
		for _, part := range message.Parts {
			switch p := part.(type) {
			case model.File:
				words = append(words, fmt.Sprintf("\nfile %x", sha256.Sum256([]byte(p.URL+p.Base64))))
			case model.ToolUse:
				words = append(words, "\ncall "+p.Call.ID)
			}
		}
		if len(words) > 0 && message.Role != model.System {
			lines = append(lines, string(message.Role)+": "+strings.Join(words, " "))
		}
	}
	return lines
}

// keptText is a message's text without what front ends add to it or take from it.
func keptText(message model.Message) string {
	if message.Role == model.Assistant {
		// A front end may end a line wherever reasoning came between the words.
		return strings.Join(strings.Fields(withoutReasoning(message.Text())), "")
	}
	typed, _ := withoutRetrieval(message.Text())
	return typed
}
