package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"agentbridge/internal/contain"
)

// postgresMigrations[n] takes a database from version n to n+1. Released entries never change.
// What clients choose is bytea, since text cannot hold every byte.
// A migration takes the leases from the replicas of earlier releases, and lets them have no new ones.
var postgresMigrations = []string{`
CREATE TABLE agentbridge_threads (
	ref bigint PRIMARY KEY, principal bytea NOT NULL, agent bytea NOT NULL, id bytea NOT NULL,
	epoch bigint NOT NULL, owner text NOT NULL, updated bigint NOT NULL, head bytea,
	UNIQUE (principal, agent, id)) WITH (fillfactor = 70);
CREATE INDEX agentbridge_owned ON agentbridge_threads (owner) WHERE owner <> '';
CREATE TABLE agentbridge_turns (
	thread bigint REFERENCES agentbridge_threads ON DELETE CASCADE, seq bigint,
	id text NOT NULL, status text NOT NULL, updated bigint NOT NULL, head bytea,
	asks bigint NOT NULL, expires bigint NOT NULL, PRIMARY KEY (thread, seq));
CREATE INDEX agentbridge_asking ON agentbridge_turns (expires) WHERE asks > 0;
CREATE TABLE agentbridge_records (
	thread bigint REFERENCES agentbridge_threads ON DELETE CASCADE, turn bigint, epoch bigint,
	data bytea NOT NULL, PRIMARY KEY (thread, turn, epoch));
CREATE TABLE agentbridge_leases (owner text PRIMARY KEY, renewed timestamptz NOT NULL);
CREATE TABLE agentbridge_letters (
	n bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	owner text NOT NULL REFERENCES agentbridge_leases ON DELETE CASCADE, body bytea NOT NULL);`, `
LOCK TABLE agentbridge_leases, agentbridge_threads, agentbridge_turns;
DELETE FROM agentbridge_leases;
ALTER TABLE agentbridge_leases ADD COLUMN format integer NOT NULL DEFAULT 1 CONSTRAINT this_replica_is_older_than_the_database CHECK (format >= 2);
ALTER TABLE agentbridge_threads ADD COLUMN index_epoch bigint NOT NULL DEFAULT 0;
CREATE INDEX agentbridge_threads_by_time ON agentbridge_threads (principal, updated, ref);
CREATE INDEX agentbridge_threads_by_agent ON agentbridge_threads (principal, agent, updated, ref);
CREATE INDEX agentbridge_threads_unindexed ON agentbridge_threads (principal, ref) WHERE index_epoch < epoch;
ALTER TABLE agentbridge_turns ADD COLUMN principal bytea NOT NULL DEFAULT '', ADD COLUMN agent bytea NOT NULL DEFAULT '';
UPDATE agentbridge_turns SET (principal, agent) = (t.principal, t.agent) FROM agentbridge_threads t WHERE t.ref = thread;
CREATE INDEX agentbridge_turns_by_status ON agentbridge_turns (principal, agent, status, updated, thread, seq);
CREATE TABLE agentbridge_blobs (
	thread bigint REFERENCES agentbridge_threads ON DELETE CASCADE, key text COLLATE "C", data bytea NOT NULL, PRIMARY KEY (thread, key));
CREATE TABLE agentbridge_secret (one integer PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE agentbridge_words (thread bigint PRIMARY KEY REFERENCES agentbridge_threads ON DELETE CASCADE, words text[] NOT NULL);
CREATE INDEX agentbridge_search ON agentbridge_words USING gin (words);
CREATE TABLE agentbridge_webhooks (
	thread bigint REFERENCES agentbridge_threads ON DELETE CASCADE, seq bigint, id bytea, sealed bytea NOT NULL, told text NOT NULL,
	seen bigint NOT NULL DEFAULT 0, claimed bigint NOT NULL DEFAULT 0, done boolean NOT NULL DEFAULT false,
	PRIMARY KEY (thread, seq, id));
CREATE INDEX agentbridge_webhooks_waiting ON agentbridge_webhooks (claimed) WHERE NOT done;` + postgresLedgers,
}

// statementTime bounds one statement, so that a database that hangs does not hang the bridge.
const statementTime = 30 * time.Second

// postgres does each operation as one statement. So a replica that is paused or
// cut off holds no lock, and a pooler may give each statement to another server.
type postgres struct {
	shared
	pool *pgxpool.Pool
	// leasePool keeps renewals from waiting behind other work.
	leasePool *pgxpool.Pool

	self    atomic.Pointer[string]
	failure atomic.Pointer[error] // of the last renewal
	mail    chan struct{}

	mu      sync.Mutex
	waiting []pendingWrite
	written chan struct{} // closed when the writes so far are done
	closed  bool

	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Postgres returns the store that replicas share, and makes or migrates its tables.
// where names the database with no credential.
func Postgres(ctx context.Context, address string) (_ Store, where string, err error) {
	p, err := openPostgres(ctx, address)
	if err != nil {
		return nil, "", err
	}
	c := p.pool.Config().ConnConfig
	return p, fmt.Sprintf("PostgreSQL at %s:%d/%s", c.Host, c.Port, c.Database), nil
}

func openPostgres(ctx context.Context, address string) (*postgres, error) {
	settings, err := pgxpool.ParseConfig(address)
	if err != nil {
		// The parser's own words may quote the password.
		return nil, errors.New("the PostgreSQL URL is not valid, or names a file that cannot be read; percent-encode any of :/?#@% in its password")
	}
	if settings.ConnConfig.ConnectTimeout == 0 {
		settings.ConnConfig.ConnectTimeout = renewalTime
	}
	if settings.ConnConfig.ValidateConnect == nil && !strings.Contains(address, "target_session_attrs") { // a standby is of no use
		settings.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	p := &postgres{mail: make(chan struct{}, 1)}
	p.shared = shared{p}
	p.life, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	if p.pool, err = pgxpool.NewWithConfig(p.life, settings.Copy()); err != nil {
		return nil, err
	}
	settings.MaxConns, settings.MinConns, settings.MinIdleConns = 1, 0, 0
	if p.leasePool, err = pgxpool.NewWithConfig(p.life, settings); err == nil {
		if err = p.migrate(ctx); err == nil {
			err = p.takeLease(ctx)
		}
	}
	if err != nil {
		p.disconnect()
		return nil, err
	}
	p.workers.Go(contain.Func(p.keepLease))
	p.workers.Go(contain.Func(p.listen))
	return p, nil
}

// migrate is one transaction, so a replica that is killed leaves the format that it found.
// It starts again after a deadlock with the writes of an earlier release.
func (p *postgres) migrate(ctx context.Context) (err error) {
	const tries, deadlock = 5, "40P01"
	for range tries {
		err = pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error { return migratePostgres(ctx, tx) })
		if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != deadlock {
			break
		}
	}
	return err
}

func migratePostgres(ctx context.Context, tx pgx.Tx) error {
	// Replicas that start together take turns, and one that stalls here loses its turn.
	_, err := tx.Exec(ctx, `
		SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
		SET LOCAL idle_in_transaction_session_timeout = '10s';
		SELECT pg_advisory_xact_lock(hashtext('agentbridge'));
		DO $$ BEGIN IF to_regclass('agentbridge_version') IS NULL THEN
			CREATE TABLE agentbridge_version AS SELECT 0 AS version;
		END IF; END $$`)
	var version int
	if err == nil {
		err = tx.QueryRow(ctx, "SELECT version FROM agentbridge_version").Scan(&version)
	}
	if err == nil && version > len(postgresMigrations) {
		return errNewer(version, len(postgresMigrations))
	}
	for ; err == nil && version < len(postgresMigrations); version++ {
		_, err = tx.Exec(ctx, postgresMigrations[version]+"UPDATE agentbridge_version SET version = version + 1")
	}
	return err
}

func (p *postgres) Close() error {
	p.mu.Lock()
	again := p.closed
	p.closed = true
	p.mu.Unlock()
	if again {
		return nil
	}
	p.awaitWrites()
	p.stop()
	p.workers.Wait()
	defer p.disconnect()
	ctx, cancel := context.WithTimeout(context.Background(), renewalTime)
	defer cancel()
	_, _ = p.exec(ctx, "DELETE FROM agentbridge_leases WHERE owner = $1", p.Self()) // otherwise it lapses
	return nil
}

func (p *postgres) disconnect() {
	p.stop()
	p.pool.Close()
	if p.leasePool != nil {
		p.leasePool.Close()
	}
}

// exec returns the number of rows changed.
func (p *postgres) exec(ctx context.Context, query string, args ...any) (int64, error) {
	if err := p.Check(ctx); err != nil {
		return 0, err
	}
	ctx, cancel := statementContext(ctx)
	defer cancel()
	tag, err := p.pool.Exec(ctx, query, args...)
	return tag.RowsAffected(), err
}

// fetch runs a query; fields says where the columns of a row go.
func fetch[T any](ctx context.Context, p *postgres, fields func(*T) []any, query string, args ...any) ([]T, error) {
	if err := p.Check(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := statementContext(ctx)
	defer cancel()
	rows, _ := p.pool.Query(ctx, query, args...) // the rows carry the error
	return pgx.AppendRows([]T(nil), rows, func(row pgx.CollectableRow) (value T, err error) {
		err = row.Scan(fields(&value)...)
		return value, err
	})
}

// statementContext outlasts a client that leaves, since cancelling a statement costs its connection.
func statementContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), statementTime)
}
