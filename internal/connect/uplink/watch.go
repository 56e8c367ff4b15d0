package uplink

import (
	"context"
	"time"

	"agentbridge/internal/contain"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// An agent that leaves a probe unanswered reads as unavailable after doubtTime, and is ended after hangTime.
const (
	doubtTime = time.Second
	hangTime  = 8 * time.Second
)

// probe is a method that no agent has. A refusal shows that it still reads and writes.
const probe = "_agentbridge/ping"

func errHung() *model.Error {
	return model.Errorf(model.Unreachable, "it has stopped answering, and is being restarted")
}

// Suspect finds out, in the background, whether an agent that has missed a deadline has
// hung. If it has, the link ends for all of its threads, and the keeper makes another.
func (l *Link) Suspect() {
	if !l.probing.CompareAndSwap(false, true) {
		return
	}
	contain.Go(func() {
		defer l.probing.Store(false)
		before := l.heard.Load()
		contain.Go(func() { l.Conn.Start(probe, []byte(`{}`)) }) // the write blocks if the agent's input is full
		for range hangTime / doubtTime {
			time.Sleep(doubtTime)
			alive := l.heard.Load() != before || l.ended()
			l.hung.Store(!alive)
			if alive {
				return
			}
		}
		l.replace()
	})
}

// replace ends a link that has hung, and starts the next.
func (k *Keeper[S]) replace(l *Link) {
	k.target.Log.Warn().Msgf("the agent has sent nothing for %s, not even an answer to a probe, so it is restarted", hangTime)
	k.restarting.Store(true)
	defer k.restarting.Store(false)
	l.Stop()
	if l.process != nil {
		l.process.Terminate()
	}
	if _, err := k.Acquire(context.Background()); err == nil {
		k.Release()
	}
}

// Running reports whether there is a link now.
func (k *Keeper[S]) Running() bool {
	l := k.Latest()
	return l != nil && !l.ended()
}

// Health returns an error while the agent hangs, or its command is missing.
func (k *Keeper[S]) Health() error {
	l := k.Latest()
	switch {
	case k.restarting.Load() || l != nil && l.hung.Load() && !l.ended():
		return errHung()
	case k.command == nil || k.Running():
		return nil
	default:
		return k.command.Check()
	}
}

// A counted stream counts the messages that the agent sends.
type counted struct {
	rpc.Stream
	link *Link
}

func (c counted) Read() ([]byte, error) {
	message, err := c.Stream.Read()
	c.link.heard.Add(1)
	return message, err
}
