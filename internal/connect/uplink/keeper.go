// Package uplink keeps the one JSON-RPC link to an agent that all its threads share: a
// process, or a WebSocket. The link is made when first needed, made again after it has
// ended, and closed when it has had no use for the idle time.
package uplink

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"agentbridge/internal/codec"
	"agentbridge/internal/connect/child"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// A Speaker is a protocol's side of one [Link].
type Speaker interface {
	// Peer takes what the agent sends.
	Peer() rpc.Peer
	// Greet makes a link that has just connected ready for use. Its ctx ends after [StartTime].
	Greet(ctx context.Context) error
}

// A Keeper has at most one link. It is safe for concurrent use.
type Keeper[S Speaker] struct {
	address
	speak      func(*Link) S
	restarting atomic.Bool

	mu      sync.Mutex
	link    *Link
	speaker S
	users   int
	idle    *time.Timer
	closed  bool
}

// An address has either a command or an endpoint.
type address struct {
	target   codec.Target
	command  *child.Command
	endpoint codec.Endpoint
}

// Keep checks the target's address without contacting it. speak is called for each new link.
func Keep[S Speaker](target codec.Target, speak func(*Link) S) (_ *Keeper[S], err error) {
	to := address{target: target}
	switch scheme, rest, _ := strings.Cut(target.Address, "://"); scheme {
	case "ws", "wss":
		if to.endpoint, err = target.Endpoint("http" + scheme[len("ws"):] + "://" + rest); err != nil {
			return nil, errors.New("the target is not a valid ws:// or wss:// URL")
		}
	case "http", "https":
		return nil, errors.New("the target must be a command line, or a URL that starts with ws:// or wss://")
	default:
		command, err := target.Command(target.Address)
		if err != nil {
			return nil, err
		}
		to.command = &command
	}
	return &Keeper[S]{address: to, speak: speak}, nil
}

// Local reports whether the agent is a process on this machine.
func (k *Keeper[S]) Local() bool { return k.command != nil }

// Endpoint is the address of an agent that is not local.
func (k *Keeper[S]) Endpoint() codec.Endpoint { return k.endpoint }

// Latest returns the last link that was made, or nil.
func (k *Keeper[S]) Latest() *Link {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.link
}

// Acquire returns the speaker of a link that is ready. Unless it fails, [Keeper.Release] must follow.
func (k *Keeper[S]) Acquire(ctx context.Context) (none S, err error) {
	k.mu.Lock()
	if k.closed {
		k.mu.Unlock()
		return none, model.Errorf(model.Interrupted, "the bridge is stopping")
	}
	if previous := k.link; previous == nil || previous.ended() {
		l := newLink()
		k.link, l.replace = l, func() { k.replace(l) }
		speaker := k.speak(l)
		k.speaker = speaker
		contain.Go(func() { l.serve(k.address, speaker, previous) })
	}
	l, speaker := k.link, k.speaker
	if k.users++; k.idle != nil {
		k.idle.Stop()
	}
	k.mu.Unlock()
	select {
	case <-l.ready:
		if l.err == nil {
			return speaker, nil
		}
		err = new(*l.err) // each run completes its own
	case <-ctx.Done():
		err = ctx.Err()
	}
	k.Release()
	return none, err
}

// Hold keeps the link from being closed for idleness until [Keeper.Release]. It makes none.
func (k *Keeper[S]) Hold() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.users++
	if k.idle != nil {
		k.idle.Stop()
	}
}

// Release ends one use of the link.
func (k *Keeper[S]) Release() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.users--; k.users == 0 && !k.closed {
		k.idle = time.AfterFunc(k.target.Settings.Idle(), contain.Func(func() { k.stopIfUsers(0) }))
	}
}

// InUse reports whether a call, or work in the background, keeps the link from being idle.
func (k *Keeper[S]) InUse() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.users > 0
}

// StopIfAlone closes the link if nobody but the caller uses it.
func (k *Keeper[S]) StopIfAlone() { k.stopIfUsers(1) }

func (k *Keeper[S]) stopIfUsers(users int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.users == users {
		k.link.Stop()
	}
}

// Close returns when the agent's process is gone.
func (k *Keeper[S]) Close() error {
	k.mu.Lock()
	l := k.link
	if k.closed = true; k.idle != nil {
		k.idle.Stop()
	}
	k.mu.Unlock()
	if l != nil {
		l.Stop()
		<-l.Gone
	}
	return nil
}
