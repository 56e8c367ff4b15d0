package a2a

import (
	"context"
	"errors"
	"fmt"

	"agentbridge/internal/codec"
	"agentbridge/model"
)

var _ codec.Replayer = (*agent)(nil)

// Replay fetches the task. If that is still at work, it also subscribes, and reads the first event.
func (a *agent) Replay(ctx context.Context, call model.Call) error {
	id := readCheckpoint(call.Checkpoint).Task
	if id == "" {
		return fmt.Errorf("it answered with a message, and only a task can be fetched again: %w", errors.ErrUnsupported)
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	task, err := c.task(ctx, methodGet, id, a.target.EventSize)
	if err != nil || task.Status.State.Terminal() || !c.card.Capabilities.Streaming {
		return err
	}
	body, err := c.post(ctx, *c.route.Load(), methodSubscribe, c.about(id), nil)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	_, err = frames(body, a.target.EventSize)()
	return err
}
