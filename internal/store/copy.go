package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
)

// Copied says what became of the threads of an embedded store.
type Copied struct {
	New, AlreadyThere int
	// Differing are in PostgreSQL with other content, which was left as it is.
	Differing []Key
}

// Copy puts the threads of the embedded store in dir into PostgreSQL, each whole
// or not at all. It changes no thread that is there, so it can be run again.
func Copy(ctx context.Context, dir, address string) (copied Copied, err error) {
	if _, err := os.Stat(filepath.Join(dir, File)); err != nil {
		return copied, fmt.Errorf("there is no embedded store: %w", err)
	}
	opened, err := Open(dir, false)
	if err != nil {
		return copied, err
	}
	from := opened.(*sqlite)
	defer func() { err = errors.Join(err, from.Close()) }()
	if from.isShared(ctx) {
		return copied, fmt.Errorf("a bridge is using %s; stop it first, or what it writes next would be left behind", dir)
	}
	to, err := openPostgres(ctx, address)
	if err != nil {
		return copied, err
	}
	defer func() { err = errors.Join(err, to.Close()) }()

	secret, err := from.Secret(ctx)
	if err == nil {
		err = to.offerSecret(ctx, secret)
	}
	if err != nil {
		return copied, err
	}

	keys, err := readAll(ctx, from, keyFields, newStatement("SELECT principal, agent, id FROM threads ORDER BY ref"))
	for i := 0; i < len(keys) && err == nil; i++ {
		err = errors.Join(copied.add(ctx, from, to, keys[i]), ctx.Err())
	}
	if err == nil {
		err = copyLedgers(ctx, from, to)
	}
	return copied, err
}

func (c *Copied) add(ctx context.Context, from *sqlite, to *postgres, key Key) error {
	thread, err := from.Thread(ctx, key)
	if err != nil {
		return err
	}
	result := make(chan error, 1)
	w := pendingWrite{Change: Change{Thread: thread}, epoch: thread.Epoch, done: func(err error) { result <- err }}
	w.Epoch = 0
	if w.Records, err = from.Records(ctx, thread.Ref, 0, math.MaxInt32, 0); err != nil {
		return err
	}
	blobs, err := readAll(ctx, from, blobFields, newStatement("SELECT key, data FROM blobs WHERE thread = ?", thread.Ref))
	if err != nil {
		return err
	}
	for _, blob := range blobs {
		w.Blobs = append(w.Blobs, Blob{Key: blob.key, Data: func() []byte { return blob.data }})
	}
	to.submit(w)
	if err = <-result; err == nil {
		c.New++
		err = copyWebhooks(ctx, from, to, thread)
	} else if errors.Is(err, ErrConflict) {
		var there Thread
		if there, err = to.Thread(ctx, key); there.Ref == thread.Ref && there.Epoch == thread.Epoch && there.Updated.Equal(thread.Updated) {
			c.AlreadyThere++
		} else if err == nil {
			c.Differing = append(c.Differing, key)
		}
	}
	return err
}

func copyWebhooks(ctx context.Context, from, to Store, thread Thread) error {
	for _, turn := range thread.Turns {
		hooks, err := from.Webhooks(ctx, thread.Key, turn.ID)
		for _, hook := range hooks {
			err = errors.Join(err, to.PutWebhook(ctx, hook))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
