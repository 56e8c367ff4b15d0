package auth

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/rs/zerolog"

	"agentbridge/internal/contain"
	"agentbridge/internal/signin/discovery"
	"agentbridge/model"
)

const (
	// keyLife bounds how long a key that the issuer has withdrawn is still believed.
	keyLife = 5 * time.Minute
	// keyPace is the least time between two readings, however many forged tokens come.
	keyPace = 500 * time.Millisecond
)

// A keyCache holds an issuer's public keys, which one goroutine keeps fresh.
type keyCache struct {
	url    string
	latest atomic.Pointer[reading]
	wanted chan struct{}
}

// A reading is one attempt to get the keys. If it failed, it has those of the one before.
type reading struct {
	began    time.Time
	metadata *discovery.Issuer
	keys     []jose.JSONWebKey
	replaced chan struct{}
}

func newKeyCache(life context.Context, issuer string, log zerolog.Logger) *keyCache {
	c := &keyCache{url: issuer, wanted: make(chan struct{}, 1)}
	c.latest.Store(&reading{replaced: make(chan struct{})})
	contain.Go(func() {
		for failing := false; life.Err() == nil; {
			next := *c.latest.Load()
			next.began, next.replaced = time.Now(), make(chan struct{})
			err := contain.Call(func() error { return next.read(life, issuer) })
			if err != nil && !failing && life.Err() == nil {
				log.Warn().Err(err).Msg("cannot read the issuer's keys")
			}
			failing = err != nil
			close(c.latest.Swap(&next).replaced)
			select {
			case <-c.wanted:
				time.Sleep(time.Until(next.began.Add(keyPace)))
			case <-time.After(keyLife):
			case <-life.Done():
			}
		}
	})
	return c
}

func (r *reading) read(ctx context.Context, issuer string) error {
	metadata, err := discovery.Find(ctx, issuer)
	if err != nil {
		return err
	}
	if metadata.JWKSURI == "" || strings.HasPrefix(issuer, "https:") && !strings.HasPrefix(metadata.JWKSURI, "https:") {
		return errors.New("its metadata has no jwks_uri, or one without TLS")
	}
	var set struct{ Keys []json.RawMessage }
	if err := discovery.Get(ctx, metadata.JWKSURI, &set); err != nil {
		return err
	}
	r.metadata, r.keys = metadata, nil
	for _, raw := range set.Keys {
		// One key of an unknown type does not spoil the others.
		if key := new(jose.JSONWebKey); key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			r.keys = append(r.keys, *key)
		}
	}
	return nil
}

// any reports whether one of the issuer's keys passes a test. Before it says no it
// reads them again, since the issuer may have a new one.
func (c *keyCache) any(ctx context.Context, test func(jose.JSONWebKey) bool) (bool, error) {
	for asked := time.Now(); ctx.Err() == nil; {
		r := c.latest.Load()
		if slices.ContainsFunc(r.keys, test) {
			return true, nil
		}
		if r.began.After(asked) {
			if r.metadata == nil {
				break
			}
			return false, nil
		}
		select {
		case c.wanted <- struct{}{}:
		default:
		}
		select {
		case <-r.replaced:
		case <-ctx.Done():
		}
	}
	return false, &model.Error{
		Kind: model.Unreachable, Status: http.StatusServiceUnavailable, RetryAfter: "5",
		Detail: "the bridge cannot read the issuer's keys to check the token; its log says why",
	}
}

// metadata returns the issuer's, and reads it first if that has never worked.
func (c *keyCache) metadata(ctx context.Context) (*discovery.Issuer, error) {
	if _, err := c.any(ctx, func(jose.JSONWebKey) bool { return true }); err != nil {
		return nil, err
	}
	return c.latest.Load().metadata, nil
}

// name is the issuer as it spells itself, which may differ from the setting by a slash.
func (c *keyCache) name() string {
	if metadata := c.latest.Load().metadata; metadata != nil {
		return metadata.Issuer
	}
	return c.url
}

func (c *keyCache) metadataURL() string {
	if metadata := c.latest.Load().metadata; metadata != nil {
		return metadata.At
	}
	return strings.TrimRight(c.url, "/") + "/.well-known/openid-configuration"
}
