package acp

import (
	"context"
	"errors"
	"fmt"

	"agentbridge/internal/capture"
	"agentbridge/internal/codec"
	"agentbridge/internal/jsonx"
	"agentbridge/internal/rpc"
	"agentbridge/model"
)

var _ codec.Replayer = (*agent)(nil)

// Replay loads the session, which makes the agent tell all of it again.
func (a *agent) Replay(ctx context.Context, call model.Call) error {
	l, err := a.acquire(ctx)
	if err != nil {
		return err
	}
	defer a.release()
	if !l.greeting.Can.Load {
		return fmt.Errorf("it does not advertise loadSession: %w", errors.ErrUnsupported)
	}
	var at checkpoint
	_ = jsonx.Unmarshal(call.Checkpoint, &at) // the agent refuses a session with no id
	return l.signedIn(ctx, methodLoad, l.where(about(at.Session), at.Cwd), nil)
}

// A wired stream shows its messages to a wire.
type wired struct {
	rpc.Stream
	wire *capture.Wire
}

func (w wired) Read() ([]byte, error) {
	message, err := w.Stream.Read()
	w.wire.Got(message)
	return message, err
}

func (w wired) Write(lines []byte) error {
	w.wire.Sent(lines)
	return w.Stream.Write(lines)
}
