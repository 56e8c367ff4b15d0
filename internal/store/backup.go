package store

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// A backup is a copy of the whole database, marked as one. Its table "beside" has the files that lay beside it.
const backupID = 0x61624255

func isBackup(path string) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	const applicationID = 68 // its place in SQLite's header
	id := make([]byte, 4)
	if _, err := file.ReadAt(id, applicationID); err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	return binary.BigEndian.Uint32(id) == backupID, nil
}

// Backup copies the embedded store in dir as it is at one moment, with those of the named files that
// the folder has. Bridges may be at work on it, and it is not migrated. Only a backup is overwritten.
func Backup(ctx context.Context, dir, path string, beside ...string) (threads int, err error) {
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		if is, _ := isBackup(path); !is {
			return 0, fmt.Errorf("%s is there already, and is not an earlier backup", path)
		}
	}
	draft, err := newDraft(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.Remove(draft) }()
	err = withDatabase(filepath.Join(dir, File), func(db *sql.DB) error {
		_, err := db.ExecContext(ctx, "VACUUM INTO ?", draft)
		return err
	})
	if err != nil {
		return 0, err
	}
	err = withDatabase(draft, func(db *sql.DB) error {
		_, err := db.ExecContext(ctx, fmt.Sprintf("CREATE TABLE beside (name TEXT, content BLOB); PRAGMA application_id = %d", backupID))
		for _, name := range beside {
			if content, missing := os.ReadFile(filepath.Join(dir, name)); missing == nil && err == nil {
				_, err = db.ExecContext(ctx, "INSERT INTO beside VALUES (?, ?)", name, content)
			} else if !errors.Is(missing, os.ErrNotExist) {
				err = errors.Join(err, missing)
			}
		}
		return errors.Join(err, db.QueryRowContext(ctx, "SELECT count(*) FROM threads").Scan(&threads))
	})
	if err != nil {
		return 0, err
	}
	return threads, publish(draft, path)
}

// ErrNotEmpty means that a restore would replace a store that has something in it.
var ErrNotEmpty = errors.New("there is a store with conversations there already")

// Restore makes a backup the embedded store in dir, and brings back those of the named
// files that it has. It checks the whole backup before it replaces anything.
func Restore(ctx context.Context, path, dir string, replace bool, beside ...string) (threads int, err error) {
	if is, err := isBackup(path); err != nil {
		return 0, err
	} else if !is {
		return 0, fmt.Errorf("%s was not made by the command backup", path)
	}
	starting, err := lockFolder(dir)
	if err != nil {
		return 0, err
	}
	defer func() { _ = starting.Close() }()
	target := filepath.Join(dir, File)
	if (&sqlite{dir: dir}).isShared(ctx) {
		return 0, fmt.Errorf("a bridge is using %s; stop it first", dir)
	}
	if !replace && !isEmpty(ctx, target) {
		return 0, fmt.Errorf("%s: %w", dir, ErrNotEmpty)
	}

	draft, err := newDraft(target)
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.Remove(draft) }()
	if err := copyFile(path, draft); err != nil {
		return 0, err
	}
	files := map[string][]byte{}
	err = withDatabase(draft, func(db *sql.DB) error {
		if err := checkBackup(ctx, db); err != nil {
			return err
		}
		for _, name := range beside {
			var content []byte
			if err := db.QueryRowContext(ctx, "SELECT content FROM beside WHERE name = ?", name).Scan(&content); err == nil {
				files[name] = content
			} else if !errors.Is(err, sql.ErrNoRows) {
				return err
			}
		}
		_, err := db.ExecContext(ctx, "PRAGMA secure_delete = ON; DROP TABLE beside; DELETE FROM letters; PRAGMA application_id = 0")
		return errors.Join(err, db.QueryRowContext(ctx, "SELECT count(*) FROM threads").Scan(&threads))
	})
	if err != nil {
		return 0, fmt.Errorf("%s cannot be restored: %w", path, err)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return 0, err
		}
	}
	// The log of the store that was there would be played into the new one.
	for _, ending := range []string{"-wal", "-shm"} {
		if err := os.Remove(target + ending); err != nil && !errors.Is(err, os.ErrNotExist) {
			return 0, err
		}
	}
	return threads, publish(draft, target)
}

func checkBackup(ctx context.Context, db *sql.DB) error {
	var (
		version int
		verdict string
	)
	if err := db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	if version > len(migrations) {
		return errNewer(version, len(migrations))
	}
	if err := db.QueryRowContext(ctx, "PRAGMA integrity_check(1)").Scan(&verdict); err != nil || verdict == "ok" {
		return err
	}
	return fmt.Errorf("it is damaged: %s", verdict)
}

// isEmpty reports whether there is certainly nothing to lose at path.
func isEmpty(ctx context.Context, path string) bool {
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		return true
	}
	var used bool
	err := withDatabase(path, func(db *sql.DB) error {
		for _, table := range []string{"threads", "audit", "usage"} {
			err := db.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = ?)", table).Scan(&used)
			if err == nil && used {
				err = db.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM "+table+")").Scan(&used)
			}
			if err != nil || used {
				return err
			}
		}
		return nil
	})
	return err == nil && !used
}

func withDatabase(path string, use func(*sql.DB) error) error {
	db, err := sql.Open("sqlite", address(path))
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}

// newDraft makes an empty, private file that can be renamed to path.
func newDraft(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(filepath.Dir(absolute), ".draft-*")
	if err != nil {
		return "", fmt.Errorf("cannot write in %s: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	return file.Name(), file.Close()
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	target, err := os.OpenFile(to, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// publish gives a draft its name once it is on the disk.
func publish(draft, path string) error {
	file, err := os.OpenFile(draft, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
