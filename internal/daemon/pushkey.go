package daemon

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"agentbridge/internal/config"
)

// PushKeyFile is the name of the key in the data folder.
const PushKeyFile = "push.key"

// pushKey returns the secret that A2A's push configs are encrypted with. Unless the
// config has one, it is made once and kept in a file, apart from the database.
func (d *Daemon) pushKey() (string, error) {
	cfg := *d.Config()
	switch {
	case cfg.PushKey != "":
		return cfg.PushKey, nil
	case cfg.Store == config.InMemory:
		return rand.Text(), nil
	}
	dir, err := DataDir(cfg)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, PushKeyFile)
	if cfg.Store.IsPostgres() {
		d.Log.Warn().Str("file", path).Msg("push_key is not set, so only replicas that share this file can read each other's push notification configs")
	}
	key, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		if err = createOnce(path, rand.Text()+rand.Text()); err == nil {
			key, err = os.ReadFile(path)
		}
	}
	return string(key), err
}

// createOnce makes a private file, whole or not at all, unless another process has made it.
func createOnce(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.WriteString(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Link(file.Name(), path); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}
