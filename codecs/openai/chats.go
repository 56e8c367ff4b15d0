package openai

import (
	"context"
	"slices"
	"strings"

	"agentbridge/bridge"
	"agentbridge/model"
)

// startChat serves a front end that names its chat, which is then the thread's id. Only
// the user's messages are compared, so it does not matter what it makes of the replies.
// The request's messages from seen on follow its last reply.
func (t *threads) startChat(ctx context.Context, req bridge.Request, chat string, seen int) (*bridge.Run, error) {
	turns, err := t.history(ctx, bridge.ThreadKey{Principal: req.Principal, Agent: req.Agent, ID: chat})
	if err != nil {
		return nil, err
	}
	stored, lastRun := userMessages(turns)
	earlier := slices.DeleteFunc(slices.Clone(req.Messages[:seen]), func(m model.Message) bool { return !hasInput(m) })
	// A front end leaves out the oldest messages of a long chat.
	if skipped := len(stored) - len(earlier); len(earlier) > 0 && skipped >= 0 && slices.EqualFunc(stored[skipped:], earlier, sameMessage) {
		// The user may have gone back to another version of the reply, which did not ask what is open now.
		asked := strings.Contains(req.Messages[seen-1].Text(), (&reply{runID: lastRun}).code())
		if skipped == 0 || asked || !slices.EqualFunc(stored[:len(earlier)], earlier, sameMessage) {
			req = continuing(req, chat, seen, turns)
			req.ByModel = !asked
			return t.bridge.Start(ctx, req)
		}
	}

	// It is a new chat, an edit, or a request for another reply. With the ids that the
	// thread has for them, the messages show the bridge where to rewind to.
	req.ThreadID, req.Whole, req.ByModel = chat, true, true
	for i, message := range req.Messages {
		if !hasInput(message) || len(stored) == 0 {
			continue
		}
		if !sameMessage(stored[0], message) {
			req.Messages[i].ID = stored[0].ID
			break
		}
		req.Messages[i], stored = stored[0], stored[1:]
		req.Rewind = i == len(req.Messages)-1
	}
	return t.bridge.Start(ctx, req)
}

// userMessages returns all that the user has sent in a thread, and the id of its last run.
func userMessages(turns []bridge.TurnLog) (messages []model.Message, lastRun string) {
	for _, turn := range turns {
		for _, event := range turn.Events {
			if start, ok := event.(model.RunStart); ok {
				messages, lastRun = append(append(messages, start.Adopted...), start.Input...), start.RunID
			}
		}
	}
	return slices.DeleteFunc(messages, func(m model.Message) bool { return !hasInput(m) }), lastRun
}

// sameMessage also knows a message that was stored after a retrieval template of the app's own.
func sameMessage(stored, sent model.Message) bool {
	return slices.Equal(outline([]model.Message{stored}), outline([]model.Message{sent})) ||
		strings.Contains(stored.Text(), "</source>") && strings.HasSuffix(stored.Text(), "\n"+sent.Text())
}
