package store_test

import (
	"bytes"
	"errors"
	"strconv"
	"testing"
	"time"

	"agentbridge/internal/store"
)

var firstDay = then.Truncate(24 * time.Hour)

// recorded is the first write of thread number n, with one row for each part of its ledger.
func recorded(n int64, principal string) store.Change {
	id := strconv.FormatInt(n, 10)
	change := thread(n, principal, "t\x00"+id)
	change.Ledger = store.Ledger{
		Audit:   []store.AuditEntry{{ID: "e" + id, Time: change.Updated, Body: []byte("entry\x00")}},
		Usage:   []store.Usage{{Day: firstDay, Input: 1, Output: 2, Total: 3, Cost: 4, Currency: "USD"}},
		Notices: []store.Notice{{ID: "n" + id, Recipient: "r", Time: change.Updated, Body: []byte("news")}},
	}
	return change
}

func auditIDs(s store.Store, t *testing.T, query store.LedgerQuery) (ids []string) {
	t.Helper()
	for query.Limit = 2; ; {
		page, more, err := s.Audit(t.Context(), query)
		check(t, err)
		for _, entry := range page {
			ids, query.After = append(ids, entry.ID), &entry
		}
		if !more {
			return ids
		}
	}
}

func TestALedgerIsWrittenOnlyWithItsChangeAndOutlivesItsThread(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s, ctx := open(), t.Context()
		for n, principal := range []string{"p", "p", "q\x00", "p"} {
			s.Write(recorded(int64(n+1), principal), func(error) {})
		}
		stale := recorded(9, "p")
		stale.Epoch = 5
		same(t, errors.Is(write(s, stale), store.ErrConflict), true)
		check(t, s.Delete(ctx, 1, 1))

		same(t, auditIDs(s, t, store.LedgerQuery{Principal: "p"}), []string{"e4", "e2", "e1"})
		same(t, auditIDs(s, t, store.LedgerQuery{Everyone: true}), []string{"e4", "e3", "e2", "e1"})
		same(t, auditIDs(s, t, store.LedgerQuery{Principal: "p", ThreadID: "t\x002"}), []string{"e2"})
		same(t, auditIDs(s, t, store.LedgerQuery{Principal: "p", Agent: "other"}), []string(nil))
		same(t, auditIDs(s, t, store.LedgerQuery{Everyone: true, Since: then.Add(2 * time.Hour), Until: then.Add(4 * time.Hour)}), []string{"e3", "e2"})
		same(t, must(s.Usage(ctx, store.LedgerQuery{Principal: "p"})),
			[]store.Usage{{Principal: "p", Agent: "a", Day: firstDay, Input: 3, Output: 6, Total: 9, Cost: 12, Currency: "USD"}})
		same(t, len(must(s.DueNotices(ctx, "r", time.Now(), 9))), 4)

		check(t, s.ExpireLedgers(ctx, then.Add(time.Hour+time.Second)))
		same(t, auditIDs(s, t, store.LedgerQuery{Everyone: true}), []string{"e4", "e3", "e2"})
		same(t, len(must(s.Usage(ctx, store.LedgerQuery{Everyone: true}))), 2)
		check(t, s.EraseLedgers(ctx, "p"))
		same(t, auditIDs(s, t, store.LedgerQuery{Everyone: true}), []string{"e3"})
		same(t, len(must(s.Usage(ctx, store.LedgerQuery{Everyone: true}))), 1)
		same(t, must(s.DueNotices(ctx, "r", time.Now(), 9)), recorded(3, "q").Notices)
		check(t, s.ExpireLedgers(ctx, firstDay.Add(25*time.Hour)))
		same(t, len(must(s.Usage(ctx, store.LedgerQuery{Everyone: true}))), 0)
	})
}

func TestAnEntryIsAmendedInItsPlace(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s, change := open(), recorded(1, "p")
		check(t, write(s, change))
		amended := store.Change{Thread: change.Thread, Ledger: store.Ledger{Audit: change.Audit}}
		amended.Epoch, amended.Audit[0].Body = 1, []byte("amended")
		check(t, write(s, amended))
		page, _, err := s.Audit(t.Context(), store.LedgerQuery{Principal: "p", Limit: 9})
		check(t, err)
		same(t, []any{len(page), string(page[0].Body)}, []any{1, "amended"})
	})
}

func TestAPageOfLargeEntriesEndsEarly(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s := open()
		for n := range int64(3) {
			change := recorded(n+1, "p")
			change.Audit[0].Body = bytes.Repeat([]byte("x"), 5<<20)
			check(t, write(s, change))
		}
		page, more, err := s.Audit(t.Context(), store.LedgerQuery{Principal: "p", Limit: 100})
		check(t, err)
		same(t, []any{len(page), more, len(page[0].Body)}, []any{2, true, 5 << 20})
	})
}

func TestANoticeIsClaimedOnce(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s, ctx, now := open(), t.Context(), time.Now()
		check(t, write(s, recorded(1, "p")))
		due := func(at time.Time) []store.Notice { return must(s.DueNotices(ctx, "r", at, 9)) }
		same(t, len(must(s.DueNotices(ctx, "other", now, 9))), 0)
		notice := due(now)[0]
		check(t, s.ClaimNotice(ctx, notice, now.Add(time.Minute)))
		same(t, errors.Is(s.ClaimNotice(ctx, notice, now), store.ErrConflict), true)
		same(t, len(due(now)), 0)
		check(t, s.PostponeNotice(ctx, notice, now))
		same(t, due(now)[0].Tries, 1)
		check(t, s.DeleteNotice(ctx, notice))
		same(t, len(due(now.Add(time.Hour))), 0)
	})
}

func TestThreadsAreFoundByTheirAsks(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s, ctx := open(), t.Context()
		var keys []store.Key
		for n, principal := range []string{"p", "p", "p", "q", ""} {
			change := thread(int64(n+1), principal, strconv.Itoa(n))
			change.Turns[0].Asks, change.Turns[0].Expires = 1, change.Updated
			keys = append(keys, change.Key)
			check(t, write(s, change))
		}
		check(t, write(s, thread(9, "p", "asks nothing")))
		now := then.Add(time.Hour)
		first := must(s.Waiting(ctx, store.Query{Principal: "p", Limit: 1}, now))
		same(t, first[0].Key, keys[2])
		rest := must(s.Waiting(ctx, store.Query{Principal: "p", Limit: 9, After: &store.Position{Updated: first[0].Updated, Ref: first[0].Ref}}, now))
		same(t, []any{len(rest), rest[0].Key}, []any{1, keys[1]})
		same(t, must(s.Overdue(ctx, now, 9)), keys[:1])
		same(t, must(s.Overdue(ctx, time.Now(), 9)), keys[:4])
	})
}
