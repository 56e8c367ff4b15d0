package auth

import (
	"crypto/tls"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"agentbridge/internal/config"
)

// A watched value is read again when one of its files has changed, so that secrets
// are replaced with no restart. A change that cannot be read leaves it as it was.
type watched[T any] struct {
	paths []string
	read  func() (T, error)
	log   zerolog.Logger

	mu    sync.Mutex
	seen  []os.FileInfo
	value T
}

func watch[T any](log zerolog.Logger, read func() (T, error), paths ...string) (w *watched[T], err error) {
	w = &watched[T]{paths: paths, read: read, log: log}
	w.seen = w.look()
	w.value, err = read()
	return w, err
}

func (w *watched[T]) look() []os.FileInfo {
	infos := make([]os.FileInfo, len(w.paths))
	for i, path := range w.paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() { // a pipe can be read only once
			infos[i] = info
		}
	}
	return infos
}

func (w *watched[T]) get() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now := w.look(); !slices.EqualFunc(now, w.seen, unchanged) {
		w.seen = now
		if value, err := w.read(); err != nil {
			w.log.Error().Err(err).Msg("a file has changed and cannot be read; what it held before stays in force")
		} else {
			w.value = value
		}
	}
	return w.value
}

func unchanged(a, b os.FileInfo) bool {
	return a == nil && b == nil || os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) && a.Size() == b.Size()
}

// TLS returns the settings to serve with, or nil if the config has no certificate.
func TLS(cfg config.Config, log zerolog.Logger) (*tls.Config, error) {
	if cfg.TLSCert == "" {
		return nil, nil
	}
	cert, key := string(cfg.TLSCert), string(cfg.TLSKey)
	pair, err := watch(log, func() (tls.Certificate, error) { return tls.LoadX509KeyPair(cert, key) }, cert, key)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return new(pair.get()), nil }}, nil
}
