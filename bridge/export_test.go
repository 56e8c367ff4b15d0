package bridge

import (
	"context"
	"fmt"

	"agentbridge/internal/store"
	"agentbridge/model"
)

// EventsOf returns the events that a change adds, by turn.
func EventsOf(change store.Change) map[int][]model.ChatEvent {
	records := map[int][]byte{}
	for _, piece := range change.Records {
		records[piece.Turn] = append(records[piece.Turn], piece.Data...)
	}
	events := map[int][]model.ChatEvent{}
	for turn, record := range records {
		opened, err := openRecord(turn, record)
		if err == nil {
			events[turn], err = new(logReader).read(nil, opened, nil)
		}
		if err != nil {
			panic(err)
		}
	}
	return events
}

// StoredTurns reads a thread with no bridge, so that looking changes nothing.
func StoredTurns(s store.Store, key ThreadKey) (kept, replaced []TurnLog, err error) {
	a := &Archive{&Bridge{store: s}}
	if kept, err = a.History(context.Background(), key); err != nil {
		return nil, nil, err
	}
	replaced, err = a.turnLogs(context.Background(), key, (*turn).isReplaced)
	return kept, replaced, err
}

// Leftovers names what the bridge holds in memory, which at rest is nothing.
func (b *Bridge) Leftovers() (held []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, n := range map[string]int{
		"threads": len(b.threads), "runs": b.runs, "principals": len(b.runsOf), "streams": int(b.streams.Load()),
		"parked requests": len(b.parked), "awaited replies": len(b.replies), "tails": len(b.tails),
		"watchers": len(b.watchers), "session updates": len(b.updates),
	} {
		if n != 0 {
			held = append(held, fmt.Sprint(n, " ", name))
		}
	}
	return held
}
