package store

import (
	"context"
	"crypto/rand"
)

func (db shared) Secret(ctx context.Context) ([]byte, error) {
	for {
		found, err := readAll(ctx, db, column[[]byte], newStatement("SELECT value FROM {secret}"))
		if err != nil {
			return nil, err
		}
		if len(found) > 0 {
			return found[0], nil
		}
		secret := make([]byte, 32)
		_, _ = rand.Read(secret) // it never fails
		if err := db.offerSecret(ctx, secret); err != nil {
			return nil, err
		}
	}
}

// offerSecret stores a secret, unless there is one. No bridge starts without it, not even to empty a full disk.
func (db shared) offerSecret(ctx context.Context, secret []byte) error {
	_, err := db.remove(ctx, newStatement("INSERT INTO {secret} VALUES (1, ?) ON CONFLICT DO NOTHING", secret))
	return err
}
