package daemon

import (
	"context"
	"errors"
	"net/http"
	"time"

	"agentbridge/internal/codec"
	"agentbridge/model"
)

// sessionTime leaves room to start the agent.
const sessionTime = 30 * time.Second

// showSession serves a thread's session, or that of any new thread. An agent that keeps none has only its models to offer.
func (d *Daemon) showSession(r *http.Request) (any, error) {
	agent, err := d.Agent(r)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), sessionTime)
	defer cancel()
	req := codec.NewRequest(r, "")
	req.ThreadID = r.PathValue("thread")
	session, err := codec.Session(ctx, d.Bridge, agent, req)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, model.Errorf(model.Timeout, "the agent did not open a session within %s", sessionTime)
	}
	return codec.SessionJSON(session), err
}
