package login

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/zalando/go-keyring"
)

// A vault keeps grants. Each has a file, which holds the grant, or says that the
// keyring does. Either way a change to the file tells other processes to read again,
// and the keyring is not opened for an agent that has no login.
type vault struct {
	dir     string // empty for a user with no home
	keyring bool
}

type vaultFile struct {
	Grant *grant `json:"grant,omitempty"`
	// Pieces counts the keyring's entries.
	Pieces int `json:"keyring_pieces,omitempty"`
}

const (
	service = "agentbridge"
	// pieceSize fits the keyrings of Windows and macOS, which a long token does not.
	pieceSize = 2000
)

func newVault(dir string) vault {
	if dir != "" {
		return vault{dir: dir}
	}
	base, err := os.UserConfigDir()
	if err != nil {
		return vault{}
	}
	// Without a session bus the library would start one, with an empty keyring that nothing else sees.
	desktop := runtime.GOOS == "darwin" || runtime.GOOS == "windows" || os.Getenv("DBUS_SESSION_BUS_ADDRESS") != ""
	return vault{dir: filepath.Join(base, "agentbridge", "logins"), keyring: desktop}
}

func (v vault) path(key string) string { return filepath.Join(v.dir, key+".json") }

// stat returns nil if there is no login.
func (v vault) stat(key string) os.FileInfo {
	if v.dir == "" {
		return nil
	}
	info, _ := os.Stat(v.path(key))
	return info
}

func (v vault) unchanged(key string, seen os.FileInfo) bool {
	now := v.stat(key)
	return now == nil && seen == nil || os.SameFile(now, seen) && now.ModTime().Equal(seen.ModTime())
}

// keys returns those of every login under a name.
func (v vault) keys(name string) (keys []string) {
	entries, _ := os.ReadDir(v.dir) // no folder, no logins
	for _, entry := range entries {
		if key, ok := strings.CutSuffix(entry.Name(), ".json"); ok && strings.HasPrefix(key, url.QueryEscape(name)+"@") {
			keys = append(keys, key)
		}
	}
	return keys
}

// lock must be held to read, write or remove.
func (v vault) lock(ctx context.Context, key string) (unlock func(), err error) {
	if v.dir == "" {
		return nil, errors.New("this user has no config folder to keep logins in; name one with --logins")
	}
	if err := os.MkdirAll(v.dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(v.dir, key+".lock"))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, fmt.Errorf("cannot lock %s: %w", lock.Path(), err)
	}
	return func() { _ = lock.Close() }, nil
}

func (v vault) file(key string) (file vaultFile, err error) {
	data, err := os.ReadFile(v.path(key))
	if err == nil && json.Unmarshal(data, &file) != nil {
		err = fmt.Errorf("%s is damaged", v.path(key))
	}
	return file, err
}

func piece(key string, i int) string { return fmt.Sprintf("%s/%d", key, i) }

func (v vault) read(key string) (g grant, err error) {
	file, err := v.file(key)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return g, nil
	case err != nil:
		return g, err
	case file.Grant != nil:
		return *file.Grant, nil
	}
	var whole strings.Builder
	for i := range file.Pieces {
		text, err := keyring.Get(service, piece(key, i))
		if err != nil {
			return g, fmt.Errorf("the login is in the system keyring, which cannot be read: %w", err)
		}
		whole.WriteString(text)
	}
	if data, err := base64.StdEncoding.DecodeString(whole.String()); err != nil || json.Unmarshal(data, &g) != nil {
		return grant{}, errors.New("the login in the system keyring is damaged")
	}
	return g, nil
}

// write returns where the grant is now, for people.
func (v vault) write(key string, g grant) (where string, err error) {
	old, _ := v.file(key) // it only says what to clear away
	file, where := vaultFile{Grant: &g}, v.path(key)
	if v.keyring {
		if pieces := putInKeyring(key, g); pieces > 0 {
			file, where = vaultFile{Pieces: pieces}, "the system keyring"
		}
	}
	temporary, err := os.CreateTemp(v.dir, ".new-*") // for its owner alone
	if err != nil {
		return "", err
	}
	defer func() { _ = os.Remove(temporary.Name()) }()
	if err := errors.Join(json.NewEncoder(temporary).Encode(file), temporary.Sync(), temporary.Close()); err != nil {
		return "", err
	}
	if err := os.Rename(temporary.Name(), v.path(key)); err != nil {
		return "", err
	}
	_ = dropPieces(key, file.Pieces, old.Pieces) // what is left over has been replaced
	return where, nil
}

// putInKeyring returns the number of pieces, or 0 if the keyring does not take them.
func putInKeyring(key string, g grant) (pieces int) {
	data, err := json.Marshal(g)
	if err != nil {
		return 0
	}
	for text := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, data), pieceSize) {
		if keyring.Set(service, piece(key, pieces), string(text)) != nil {
			_ = dropPieces(key, 0, pieces)
			return 0
		}
		pieces++
	}
	return pieces
}

func dropPieces(key string, from, to int) error {
	for i := from; i < to; i++ {
		if err := keyring.Delete(service, piece(key, i)); err != nil && !errors.Is(err, keyring.ErrNotFound) {
			return fmt.Errorf("cannot remove the login from the system keyring: %w", err)
		}
	}
	return nil
}

func (v vault) remove(key string) error {
	file, _ := v.file(key) // a damaged file goes too
	return errors.Join(os.Remove(v.path(key)), dropPieces(key, 0, file.Pieces))
}
