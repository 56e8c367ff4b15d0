package daemon

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"agentbridge/internal/config"
	"agentbridge/internal/store"
)

// OpenStore opens the store of a config, and says for people where it is.
func OpenStore(cfg config.Config) (kept store.Store, where string, err error) {
	switch {
	case cfg.Store == config.InMemory:
		kept, err = store.Memory()
		return kept, "memory only", err
	case cfg.Store.IsPostgres():
		return store.Postgres(context.Background(), string(cfg.Store))
	}
	dir, err := DataDir(cfg)
	if err != nil {
		return nil, "", err
	}
	kept, err = store.Open(dir, cfg.Sync)
	return kept, filepath.Join(dir, store.File), err
}

// DataDir is the folder of the embedded store.
func DataDir(cfg config.Config) (string, error) {
	if cfg.Data != "" {
		return string(cfg.Data), nil
	}
	base, err := os.Getenv("XDG_STATE_HOME"), error(nil)
	switch {
	case filepath.IsAbs(base):
	case runtime.GOOS == "windows":
		base, err = os.UserCacheDir() // the folder that does not roam
	case runtime.GOOS == "darwin":
		base, err = os.UserConfigDir()
	default:
		base, err = os.UserHomeDir()
		base = filepath.Join(base, ".local", "state")
	}
	if err != nil {
		return "", fmt.Errorf("%w; name a folder with --data, or use --store memory", err)
	}
	return filepath.Join(base, "agentbridge"), nil
}
