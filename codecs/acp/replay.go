package acp

import (
	"context"
	"errors"
	"fmt"

	"agentbridge/internal/codec"
	"agentbridge/model"
)

var _ codec.Replayer = (*agent)(nil)

// Replay loads the session, which makes the agent tell all of it again.
func (a *agent) Replay(ctx context.Context, call model.Call) error {
	l, err := a.Acquire(ctx)
	if err != nil {
		return err
	}
	defer a.Release()
	if !l.greeting.Can.Load {
		return fmt.Errorf("it does not advertise loadSession: %w", errors.ErrUnsupported)
	}
	at := readCheckpoint(call.Checkpoint) // the agent refuses a session with no id
	if s := l.sessionOf(call.ThreadID); s != nil {
		l.drop(s) // so that the replay is not taken for a turn
	}
	return l.signedIn(ctx, methodLoad, l.where(about(at.Session), at.Cwd, call), nil)
}
