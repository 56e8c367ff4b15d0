package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"agentbridge/internal/contain"
)

// A replica's lease is a row that it renews. It is lost when another replica finds
// it stale and deletes it, and every write checks that it is there. Only the
// database's clock counts.
const (
	renewalPeriod = time.Second
	renewalTime   = 3 * time.Second
	leaseTime     = 9 * time.Second
	// judgeAfter is how many renewals in a row a replica makes before it deletes
	// another's lease. After an outage all are stale, and none is to blame.
	judgeAfter = 5
	// missedMailPoll finds the letters whose notification did not come.
	missedMailPoll = 250 * time.Millisecond
)

func (p *postgres) Self() string { return *p.self.Load() }

// takeLease takes a new name with it, so that nothing of a lost lease is revived.
func (p *postgres) takeLease(ctx context.Context) error {
	name := rand.Text()
	_, err := p.leasePool.Exec(ctx, "INSERT INTO agentbridge_leases VALUES ($1, now(), $2)", name, len(postgresMigrations))
	if err == nil {
		p.self.Store(&name)
	}
	return err
}

func (p *postgres) keepLease() {
	renew := func(judge bool) error { return contain.Call(func() error { return p.renew(judge) }) }
	for inRow := 0; pause(p.life, renewalPeriod); inRow++ {
		err := renew(inRow >= judgeAfter)
		if err != nil { // one broken connection is no outage
			// A connection that still works may lead to a server that is a standby now.
			p.pool.Reset()
			p.leasePool.Reset()
			inRow, err = 0, renew(false)
		}
		if err != nil && p.life.Err() == nil {
			p.failure.Store(new(fmt.Errorf("PostgreSQL is unavailable: %w", err)))
		} else {
			p.failure.Store(nil)
		}
	}
}

func (p *postgres) renew(judge bool) error {
	ctx, cancel := context.WithTimeout(p.life, renewalTime)
	defer cancel()
	// A replica whose own lease is stale may have been away with the others.
	renewed, err := p.leasePool.Exec(ctx, `
		WITH lapsed AS (
			DELETE FROM agentbridge_leases WHERE $2 AND owner <> $1 AND renewed < now() - make_interval(secs => $3)
			AND EXISTS (SELECT FROM agentbridge_leases WHERE owner = $1 AND renewed > now() - make_interval(secs => $4)))
		UPDATE agentbridge_leases SET renewed = now() WHERE owner = $1`, p.Self(), judge, leaseTime.Seconds(), renewalTime.Seconds())
	if err == nil && renewed.RowsAffected() == 0 {
		return p.takeLease(ctx)
	}
	return err
}

func (p *postgres) Check(context.Context) error {
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (p *postgres) Alive(ctx context.Context, owner string) (bool, error) {
	found, err := fetch(ctx, p, column[bool], "SELECT true FROM agentbridge_leases WHERE owner = $1", owner)
	return len(found) > 0, err
}

func (p *postgres) Owned(ctx context.Context) (map[string][]Key, error) {
	threads, err := fetch(ctx, p, func(t *Thread) []any { return append(keyFields(&t.Key), &t.Owner) }, `
		SELECT principal, agent, id, owner FROM agentbridge_threads
		WHERE owner <> '' AND owner NOT IN (SELECT owner FROM agentbridge_leases WHERE owner <> $1)`, p.Self())
	return byOwner(threads), err
}

func (p *postgres) Send(ctx context.Context, owner string, letter []byte) error {
	_, err := p.exec(ctx, `
		WITH sent AS (
			INSERT INTO agentbridge_letters (owner, body)
			SELECT owner, $2 FROM agentbridge_leases WHERE owner = $1 FOR KEY SHARE RETURNING owner)
		SELECT pg_notify('agentbridge', owner) FROM sent`, owner, letter)
	return err
}

func (p *postgres) Receive(ctx context.Context) ([][]byte, error) {
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-p.mail:
		case <-time.After(missedMailPoll):
		}
		bodies, err := fetch(ctx, p, column[[]byte], `
			WITH taken AS (DELETE FROM agentbridge_letters WHERE owner = $1 RETURNING n, body)
			SELECT body FROM taken ORDER BY n`, p.Self())
		if err != nil || len(bodies) > 0 {
			return bodies, err
		}
	}
}

// listen only makes letters quicker, so it has no error to report.
func (p *postgres) listen() {
	for ok := true; ok; ok = pause(p.life, renewalPeriod) {
		conn, err := pgx.ConnectConfig(p.life, p.pool.Config().ConnConfig)
		if err != nil {
			continue
		}
		for _, err = conn.Exec(p.life, "LISTEN agentbridge"); err == nil; {
			notice, failed := conn.WaitForNotification(p.life)
			if err = failed; err == nil && notice.Payload == p.Self() {
				signal(p.mail)
			}
		}
		_ = conn.Close(p.life)
	}
}

// pause reports whether ctx has lasted for d.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
