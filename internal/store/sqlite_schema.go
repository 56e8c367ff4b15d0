package store

import (
	"context"
	"fmt"
)

// migrations[n] takes a store from version n to n+1. Released entries never change.
var migrations = []string{`
CREATE TABLE threads (
	ref INTEGER PRIMARY KEY, principal TEXT NOT NULL, agent TEXT NOT NULL, id TEXT NOT NULL,
	epoch INTEGER NOT NULL, owner TEXT NOT NULL, updated INTEGER NOT NULL, head BLOB,
	UNIQUE (principal, agent, id));
CREATE INDEX owned ON threads (owner) WHERE owner <> '';
CREATE TABLE turns (
	thread INTEGER NOT NULL, seq INTEGER NOT NULL, id TEXT NOT NULL, status TEXT NOT NULL,
	updated INTEGER NOT NULL, head BLOB, asks INTEGER NOT NULL, expires INTEGER NOT NULL,
	PRIMARY KEY (thread, seq)) WITHOUT ROWID;
CREATE INDEX asking ON turns (expires) WHERE asks > 0;
CREATE TABLE records (
	thread INTEGER NOT NULL, turn INTEGER NOT NULL, epoch INTEGER NOT NULL, piece INTEGER NOT NULL, data BLOB NOT NULL,
	UNIQUE (thread, turn, epoch, piece));
CREATE TABLE letters (n INTEGER PRIMARY KEY, owner TEXT NOT NULL, sent INTEGER NOT NULL, body BLOB NOT NULL);
CREATE TRIGGER thread_deleted AFTER DELETE ON threads BEGIN
	DELETE FROM turns WHERE thread = old.ref;
	DELETE FROM records WHERE thread = old.ref;
END;`, `
ALTER TABLE threads ADD COLUMN index_epoch INTEGER NOT NULL DEFAULT 0;
CREATE INDEX threads_by_time ON threads (index_epoch < epoch, principal, agent, updated);
ALTER TABLE turns ADD COLUMN principal TEXT NOT NULL DEFAULT '';
ALTER TABLE turns ADD COLUMN agent TEXT NOT NULL DEFAULT '';
UPDATE turns SET (principal, agent) = (t.principal, t.agent) FROM threads t WHERE t.ref = thread;
CREATE INDEX turns_by_status ON turns (principal, agent, status, updated, thread, seq);
CREATE VIRTUAL TABLE words USING fts5 (text, tokenize = ascii, detail = none, columnsize = 0);
INSERT INTO words (words, rank) VALUES ('secure-delete', 1);
CREATE TABLE webhooks (
	thread INTEGER NOT NULL, seq INTEGER NOT NULL, id TEXT NOT NULL, sealed BLOB NOT NULL, told TEXT NOT NULL,
	seen INTEGER NOT NULL DEFAULT 0, claimed INTEGER NOT NULL DEFAULT 0, done INTEGER NOT NULL DEFAULT 0,
	PRIMARY KEY (thread, seq, id));
CREATE INDEX webhooks_waiting ON webhooks (claimed) WHERE NOT done;
CREATE TABLE blobs (thread INTEGER NOT NULL, key TEXT NOT NULL, data BLOB NOT NULL, UNIQUE (thread, key));
CREATE TABLE secret (one INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE deletions (made INTEGER NOT NULL, swept INTEGER NOT NULL);
INSERT INTO deletions VALUES (0, 0);
CREATE TRIGGER thread_forgotten AFTER DELETE ON threads BEGIN
	DELETE FROM words WHERE rowid = old.ref;
	DELETE FROM webhooks WHERE thread = old.ref;
	DELETE FROM blobs WHERE thread = old.ref;
	UPDATE deletions SET made = made + 1;
END;` + sqliteLedgers + `
CREATE TRIGGER entry_forgotten AFTER DELETE ON audit BEGIN
	UPDATE deletions SET made = made + 1;
END;`,
}

// migrate brings the store to this release's format. Each step is one transaction, so a
// process that is killed leaves the format that it found.
func (s *sqlite) migrate(ctx context.Context, settings string) error {
	version, err := pragma(ctx, s.conn, "user_version")
	switch {
	case err != nil:
		return err
	case version > len(migrations):
		return errNewer(version, len(migrations))
	case version < len(migrations) && s.isShared(ctx):
		return fmt.Errorf("an earlier release of the bridge is using this store, and could not go on once it has format %d; stop that one first", len(migrations))
	case version == 0:
		// An empty file needs no journal, which would wait for the disk six more times.
		settings = "PRAGMA journal_mode = MEMORY; PRAGMA auto_vacuum = INCREMENTAL;" + settings
	}
	_, err = s.conn.ExecContext(ctx, settings)
	for ; err == nil && version < len(migrations); version++ {
		_, err = s.conn.ExecContext(ctx, fmt.Sprintf("BEGIN IMMEDIATE; %s PRAGMA user_version = %d; COMMIT", migrations[version], version+1))
	}
	return err
}
