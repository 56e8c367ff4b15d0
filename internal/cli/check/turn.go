package check

import (
	"fmt"
	"slices"

	"agentbridge/internal/wire/capture"
	"agentbridge/model"
)

// A turn is one message of the check, and what came of it.
type turn struct {
	thread string
	// cancels and replays say what is being tried, and cut that the check stopped the turn.
	cancels, replays, cut bool
	// approves says that approvals are granted, and approved has those that were.
	approves bool
	approved []model.Ask

	end       model.End
	log       []model.ChatEvent
	exchanges []capture.Exchange
	timedOut  bool
}

// answered says that the agent replied in its protocol, even if with a failure of its own.
func (t *turn) answered() bool {
	err := t.end.Err
	if err == nil {
		return !t.timedOut
	}
	return err.Kind == model.Truncated || err.Kind == model.Refused || err.Kind == model.AgentFailed && !err.Undelivered() && t.taken()
}

// shutOut says that the agent could not be tested, through no fault in its protocol.
func (t *turn) shutOut() bool {
	err := t.end.Err
	if err == nil {
		return false
	}
	return slices.Contains([]model.ErrorKind{model.Unauthenticated, model.Forbidden, model.RateLimited}, err.Kind) ||
		err.Undelivered() && (err.Kind == model.Unreachable || err.Kind != model.BadReply && t.taken())
}

// taken says that the last request was not refused by its HTTP status.
func (t *turn) taken() bool {
	return len(t.exchanges) > 0 && succeeded(t.exchanges[len(t.exchanges)-1])
}

func (t *turn) failure() string {
	if t.end.Err != nil {
		return t.end.Err.Error()
	}
	return "its turn did not end"
}

// lastEvent is the last that the agent sent.
func (t *turn) lastEvent() []byte {
	for _, x := range slices.Backward(t.exchanges) {
		if !succeeded(x) && x.Status != 0 {
			return fmt.Appendf(nil, "HTTP %d %s", x.Status, x.Got)
		} else if len(x.Got) > 0 {
			return last(x)
		}
	}
	return nil
}
