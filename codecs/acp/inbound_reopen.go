package acp

import (
	"slices"

	"agentbridge/bridge"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// This file shows a client the turns that it did not prompt: those of a session that it opens again, and those that the agent begins.

func (c *client) load(id []byte, params *jsonx.Object) ([]byte, error) {
	return nil, c.reopen(id, params, true)
}

func (c *client) resume(id []byte, params *jsonx.Object) ([]byte, error) {
	return nil, c.reopen(id, params, false)
}

// reopen answers once any replay has been sent, and then follows the turns that are not over.
func (c *client) reopen(id []byte, params *jsonx.Object, replay bool) error {
	session, noted := params.String("sessionId"), readNotes(params)
	afterCut := c.can.resumable && noted.Position != nil
	_, err := c.server.Bridge.Peek(c.ctx, c.key(session))
	// A session is stored only from its first prompt on.
	if err != nil && (!isNotFound(err) || c.threads[session] == nil && (!afterCut || noted.Position.Turn != "")) {
		return err
	}
	t, opened, err := c.open(session, params)
	if err != nil {
		return err
	}
	t.reopened = true
	turns, err := c.server.Bridge.History(c.ctx, c.key(session))
	if err != nil && !isNotFound(err) {
		return err
	}
	var rejoined []*follower
	if afterCut {
		rejoined, err = c.goOn(t, turns, noted)
	} else {
		rejoined, err = c.rejoin(t, turns, replay)
	}
	if err != nil {
		return err
	}
	if afterCut {
		c.answerRejoining(id, t)
	} else {
		c.answerOpening(id, t, jsonx.Open(nil))
	}
	if lines := (&encoder{session: t.id}).standing(nil, opened); lines != nil {
		_ = c.conn.Send(lines) // it fails only if the client has left
	}
	for _, f := range rejoined {
		c.follow(t, f)
	}
	return nil
}

func isNotFound(err error) bool { return model.AsError(err, model.Internal).Kind == model.NotFound }

// rejoin sends the history if that is wanted, and returns a follower for each turn that is not over.
func (c *client) rejoin(t *thread, turns []bridge.TurnLog, replay bool) (rejoined []*follower, err error) {
	for i, turn := range turns {
		t.known[turn.ID] = true
		if t.follows(turn.ID) || !slices.Contains([]bridge.Status{bridge.Queued, bridge.Running, bridge.Paused}, turn.Status) {
			if replay || c.can.resumable && i == len(turns)-1 { // such a client needs a position to go on from
				c.replay(turn, !replay)
			}
			continue
		}
		f, err := c.followerOf(t, turn.ID)
		if err != nil {
			return nil, err
		}
		if f.encoder.replay = replay; len(rejoined) == 0 { // a queued turn is shown when its time comes
			events, _ := f.run.Log()
			f.muted = !replay
			_ = f.write(events) // it fails only if the client has left
			f.muted, f.next = false, len(events)
		}
		rejoined = append(rejoined, f)
	}
	return rejoined, nil
}

// goOn returns followers for all that a client has missed since a position.
func (c *client) goOn(t *thread, turns []bridge.TurnLog, noted notes) (rejoined []*follower, err error) {
	from := slices.IndexFunc(turns, func(turn bridge.TurnLog) bool { return turn.ID == noted.Position.Turn })
	if from < 0 && noted.Position.Turn != "" { // a rewind has replaced it
		from = len(turns) - 1
	}
	for i, turn := range turns {
		if t.known[turn.ID] = true; i < from || t.follows(turn.ID) {
			continue
		}
		f, err := c.followerOf(t, turn.ID)
		if err != nil {
			return nil, err
		}
		if turn.ID == noted.Position.Turn {
			f.had = noted.Position.At
		}
		for _, event := range turn.Events {
			if start, ok := event.(model.RunStart); ok && slices.Contains(noted.Runs, start.RunID) {
				f.resent = make(chan []byte, 1)
				put(&t.resent, start.RunID, f.resent)
			}
		}
		f.encoder.replay = f.resent == nil
		rejoined = append(rejoined, f)
	}
	return rejoined, nil
}

func (c *client) followerOf(t *thread, turn string) (*follower, error) {
	run, err := c.server.Bridge.Turn(c.ctx, c.base.Principal, c.base.Agent, turn)
	if err != nil {
		return nil, err
	}
	return c.newFollower(t, run, c.request(t)), nil
}

// replay sends a turn as history. Its losses were reported when it ran.
func (c *client) replay(turn bridge.TurnLog, muted bool) {
	f := &follower{client: c, turn: turn.ID, can: *c.can, muted: muted}
	f.encoder = &encoder{report: func(model.Report) {}, notices: has(c.can.Session.Notices), replay: true}
	if end, over := turn.Events[len(turn.Events)-1].(model.End); f.write(turn.Events) == nil && over && !muted {
		_ = c.conn.Send(f.ending(end)) // as in reopen
	}
}

// agentBegan is called by the core, and has the connection's own goroutine follow the turn.
func (c *client) agentBegan(t *thread, turn string) {
	t.mu.Lock()
	t.begun = append(t.begun, turn)
	t.mu.Unlock()
	select {
	case c.news <- struct{}{}:
	default:
	}
}

// followBegun follows the turns that the agent has begun in a session.
func (c *client) followBegun(t *thread) {
	t.mu.Lock()
	begun := t.begun
	t.begun = nil
	t.mu.Unlock()
	for _, turn := range begun {
		if t.known[turn] {
			continue
		}
		t.known[turn] = true
		f, err := c.followerOf(t, turn)
		if err != nil {
			continue // its thread has been deleted
		}
		events, _ := f.run.Log()
		if start := events[0].(model.RunStart); len(start.Input)+len(start.Adopted) == 0 {
			c.follow(t, f)
		}
	}
}

// mostWatched bounds the sessions of one connection that are looked at in the store.
const mostWatched = 32

// lookElsewhere finds the turns that an agent has begun in another process of the bridge.
// It can have a session there only if this client has opened that again.
func (c *client) lookElsewhere() {
	watched := 0
	for _, t := range c.threads {
		if !t.reopened || watched == mostWatched {
			continue
		}
		watched++
		query := bridge.Query{Principal: c.base.Principal, Agent: c.base.Agent, ThreadID: t.id, Limit: 3}
		page, _ := c.server.Bridge.TurnPage(c.ctx, query, 1) // the next look makes up for one that fails
		for _, turn := range slices.Backward(page.IDs) {
			if !t.known[turn] {
				c.agentBegan(t, turn)
			}
		}
	}
}
