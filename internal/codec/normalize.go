package codec

import (
	"iter"

	"agentbridge/codecs/a2ui"
	"agentbridge/model"
)

// Normalize passes a recorded reply through the normalizer, as the bridge would
// for a first run. emit gets reports too. source is the protocol of the reply.
func Normalize(source string, reply iter.Seq2[model.ChatEvent, error], emit func(model.ChatEvent)) {
	ended := false
	normalizer := model.NewNormalizer(func(event model.ChatEvent) {
		switch event.(type) {
		case model.Checkpoint:
			return
		case model.End:
			ended = true
		}
		emit(event)
	}, nil)
	normalizer.Push(model.RunStart{ThreadID: "thread-1", TurnID: "turn-1", RunID: "run-1", Source: source})
	var (
		failure  error
		surfaces a2ui.Surfaces
	)
	for event, err := range reply {
		if failure = err; err != nil {
			break
		}
		if data, ok := event.(model.Data); ok && data.Name == model.UIData {
			for _, event := range surfaces.Apply(data, "") {
				normalizer.Push(event)
			}
			continue
		}
		normalizer.Push(event)
	}
	// A recording may stop while the agent waits for an answer.
	for _, ask := range normalizer.Asks() {
		if ask.Blocking && failure == nil && !ended {
			normalizer.Push(model.End{Outcome: model.Paused})
			return
		}
	}
	normalizer.Close(failure)
}
