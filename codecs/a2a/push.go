package a2a

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/store" //nolint:depguard // for the webhooks alone, which the core knows nothing of
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const hooksPerTask = 8

func errNoPush() error {
	return a2a.NewError(a2a.ErrPushNotificationNotSupported, "push notifications are off; the bridge's push_hosts setting allows them")
}

// pushes keeps the push configs of tasks in the store, encrypted, since they hold
// credentials. Any replica can read them, and send what is due; see push_send.go.
type pushes struct {
	server *codec.Server
	// client follows no redirect, which could lead to a host that is not allowed. The SDK's sender would.
	client *http.Client
	cipher func() (cipher.AEAD, error)
	// busy holds the tasks whose webhooks this process is seeing to.
	busy sync.Map
}

// sealedPush is what is encrypted of a config.
type sealedPush struct {
	Config *a2a.PushConfig
	// Legacy says that it was set in 0.3, and gets tasks in that form.
	Legacy bool
}

func newPushes(server *codec.Server) *pushes {
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &pushes{
		server: server, client: &http.Client{Timeout: pushTime, CheckRedirect: stay},
		cipher: sync.OnceValues(func() (cipher.AEAD, error) {
			secret, err := server.PushKey()
			if err != nil {
				return nil, model.Errorf(model.Internal, "there is no key to encrypt push notification configs with; set push_key: %v", err)
			}
			key := sha256.Sum256([]byte(secret))
			block, _ := aes.NewCipher(key[:]) // the size is right
			return cipher.NewGCMWithRandomNonce(block)
		}),
	}
}

func (p *pushes) check(config *a2a.PushConfig) error {
	allowed := p.server.Config().PushHosts
	if len(allowed) == 0 {
		return errNoPush()
	}
	u, err := url.Parse(config.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return model.Errorf(model.Invalid, "the url of a push notification config must start with http:// or https://")
	}
	if !slices.ContainsFunc(allowed, func(host string) bool {
		return strings.EqualFold(host, u.Host) || strings.EqualFold(host, u.Hostname())
	}) {
		return model.Errorf(model.Invalid, "the url of a push notification config names %q, which is not in the bridge's push_hosts", u.Host)
	}
	const longestID = 256
	if len(config.ID) > longestID {
		return model.Errorf(model.Invalid, "the id of a push notification config may have at most %d bytes", longestID)
	}
	_, err = p.cipher()
	return err
}

// add completes a checked config, and puts it in the place of any with its id.
func (p *pushes) add(ctx context.Context, key bridge.ThreadKey, taskID string, config *a2a.PushConfig, legacy bool) error {
	// An id that follows from the address lets a retried request add nothing.
	config.TaskID, config.ID = a2a.TaskID(taskID), cmp.Or(config.ID, fmt.Sprintf("%016x", checksum(0, []byte(config.URL))))
	hooks, err := p.hooks(ctx, key, taskID)
	if err != nil {
		return err
	}
	if len(slices.DeleteFunc(hooks, func(h store.Webhook) bool { return h.ID == config.ID })) >= hooksPerTask {
		return model.Errorf(model.Invalid, "a task may have at most %d push notification configs", hooksPerTask)
	}
	aead, err := p.cipher()
	if err != nil {
		return err
	}
	hook := store.Webhook{Key: store.Key(key), Turn: taskID, ID: config.ID}
	hook.Sealed = aead.Seal(nil, nil, jsonx.Marshal(sealedPush{config, legacy}), []byte(taskID))
	return storeFailure(p.server.Store.PutWebhook(ctx, hook))
}

func (p *pushes) hooks(ctx context.Context, key bridge.ThreadKey, taskID string) ([]store.Webhook, error) {
	hooks, err := p.server.Store.Webhooks(ctx, store.Key(key), taskID)
	return hooks, storeFailure(err)
}

func (p *pushes) open(hook store.Webhook) (push sealedPush, err error) {
	aead, err := p.cipher()
	if err != nil {
		return push, err
	}
	plain, err := aead.Open(nil, nil, hook.Sealed, []byte(hook.Turn))
	if err != nil {
		return push, model.Errorf(model.Internal, "a push notification config was encrypted with another key; give all replicas the same push_key")
	}
	return push, json.Unmarshal(plain, &push)
}

func (p *pushes) remove(ctx context.Context, key bridge.ThreadKey, taskID, id string) error {
	hooks, err := p.hooks(ctx, key, taskID)
	if i := slices.IndexFunc(hooks, func(h store.Webhook) bool { return h.ID == id }); i >= 0 {
		return storeFailure(p.server.Store.DeleteWebhook(ctx, hooks[i]))
	}
	return err
}

func storeFailure(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrConflict):
		return model.Errorf(model.NotFound, "the task was deleted")
	default:
		return model.Errorf(model.StoreFailed, "the conversation store failed: %v", err)
	}
}
