package store_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"agentbridge/internal/store"
)

func ids(threads []store.ListedThread) (ids []string) {
	for _, thread := range threads {
		ids = append(ids, thread.ID)
	}
	return ids
}

func TestAPageDoesNotShift(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s, ctx := open(), t.Context()
		for n := range int64(4) {
			change := thread(n+1, "p", fmt.Sprint(n+1))
			change.Updated, change.Turns[0].Updated = then, then // only their refs order them
			change.Turns[0].Status = []string{"running", "finished"}[n%2]
			change.Turns = append(change.Turns, store.Turn{Seq: 1, ID: "later", Status: store.Queued, Updated: then})
			check(t, write(s, change))
		}
		query := store.Query{Principal: "p", Agent: "a", Statuses: []string{"running", "finished"}, Limit: 2}
		first := must(s.Threads(ctx, query))
		same(t, []any{ids(first), first[0].Last.Status, first[1].Last.Status}, []any{[]string{"4", "3"}, "finished", "running"})

		check(t, write(s, thread(5, "p", "new")))
		query.After = &store.Position{Updated: then, Ref: first[1].Ref}
		same(t, ids(must(s.Threads(ctx, query))), []string{"2", "1"})
		turns, total, err := s.Turns(ctx, query)
		same(t, []any{turns[0].ID, turns[1].ID, total, err}, []any{"turn-2", "turn-1", 5, nil})
		query.CountUpTo = 3
		_, total, err = s.Turns(ctx, query)
		same(t, []any{total, err}, []any{3, nil})
		turns, total, err = s.Turns(ctx, store.Query{Principal: "p", ThreadID: "2", Limit: 5})
		same(t, []any{len(turns), total, err}, []any{2, 2, nil})
	})
}

func TestOneListHasEveryAgentsThreadsWhetherIndexedOrNot(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s, ctx := open(), t.Context()
		check(t, write(s, thread(100, "other", "theirs")))
		for n := range int64(12) {
			change := thread(n+1, "p", fmt.Sprint(n+1))
			change.Agent = []string{"a", "b", "c"}[n%3]
			check(t, write(s, change))
			if change.Epoch = 1; n%2 == 0 {
				check(t, s.Index(ctx, []store.IndexEntry{{Thread: change.Thread, Words: []string{"word"}}}))
			}
		}
		first := must(s.Threads(ctx, store.Query{Principal: "p", Offset: 1, Limit: 4}))
		same(t, ids(first), []string{"11", "10", "9", "8"})
		after := &store.Position{Updated: first[3].Updated, Ref: first[3].Ref}
		same(t, ids(must(s.Threads(ctx, store.Query{Principal: "p", After: after, Limit: 5}))), []string{"7", "6", "5", "4", "3"})
		same(t, ids(must(s.Threads(ctx, store.Query{Principal: "p", Agent: "a", Limit: 3}))), []string{"10", "7", "4"})
		same(t, ids(must(s.Threads(ctx, store.Query{Principal: "nobody", Limit: 3}))), []string(nil))
		same(t, len(must(s.Unindexed(ctx, store.Query{Principal: "p", Limit: 50}, time.Now()))), 6)
	})
}

func TestSearch(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s, ctx := open(), t.Context()
		index := func(change store.Change, epoch int64, words ...string) {
			change.Epoch = epoch
			check(t, s.Index(ctx, []store.IndexEntry{{Thread: change.Thread, Words: words}}))
		}
		search := func(words ...string) []string {
			return ids(must(s.Threads(ctx, store.Query{Principal: "p", Words: words, Limit: 5})))
		}
		unindexed := func() []store.Key { return must(s.Unindexed(ctx, store.Query{Principal: "p", Limit: 5}, time.Now())) }
		one, two, foreign := thread(1, "p", "one"), thread(2, "p", "two"), thread(3, "q", "foreign")
		for _, change := range []store.Change{one, two, foreign} {
			check(t, write(s, change))
		}
		byID := func(a, b store.Key) int { return strings.Compare(a.ID, b.ID) }
		same(t, slices.SortedFunc(slices.Values(unindexed()), byID), []store.Key{one.Key, two.Key})
		index(one, 1, "tide", "größe", "and")
		index(two, 1, "tide", "moon")
		index(foreign, 1, "tide")
		same(t, len(unindexed()), 0)
		same(t, [][]string{search("tide"), search("größe", "and"), search("moon", "größe")}, [][]string{{"two", "one"}, {"one"}, nil})
		same(t, ids(must(s.Threads(ctx, store.Query{Principal: "p", Agent: "a", Words: []string{"tide"}, After: &store.Position{Ref: 2}, Limit: 5}))), []string{"one"})

		one.Epoch = 1
		check(t, write(s, one))
		same(t, unindexed(), []store.Key{one.Key})
		index(one, 2, "moon")
		index(one, 1, "stale")
		check(t, s.Delete(ctx, two.Ref, 1))
		same(t, [][]string{search("tide"), search("moon"), search("stale")}, [][]string{nil, {"one"}, nil})
	})
}

func TestAWebhookIsClaimedOnceForEachChange(t *testing.T) {
	contract(t, false, func(t *testing.T, open func() store.Store) {
		s, ctx, change := open(), t.Context(), thread(1, "p", "t")
		hook := store.Webhook{Key: change.Key, Turn: "turn-t", ID: "it's\x00", Sealed: []byte{0, 1}}
		same(t, errors.Is(s.PutWebhook(ctx, hook), store.ErrConflict), true)
		check(t, write(s, change))
		check(t, s.PutWebhook(ctx, hook))
		due := func(now time.Time) []store.Webhook { return must(s.DueWebhooks(ctx, now, 5)) }
		read := due(then)[0]
		same(t, []any{read.Key, read.Turn, read.ID, read.Sealed}, []any{hook.Key, hook.Turn, hook.ID, hook.Sealed})

		lapse := then.Add(time.Minute)
		check(t, s.ClaimWebhook(ctx, read, then, lapse))
		same(t, errors.Is(s.ClaimWebhook(ctx, read, then, lapse), store.ErrConflict), true)
		same(t, []int{len(due(then)), len(due(lapse.Add(time.Second)))}, []int{0, 1})
		told := read
		told.Told = "news"
		check(t, s.SettleWebhook(ctx, told, false))
		same(t, []any{len(due(then)), errors.Is(s.ClaimWebhook(ctx, read, then, lapse), store.ErrConflict)}, []any{0, true})

		change.Epoch, change.Turns[0].Updated = 1, lapse
		check(t, write(s, change))
		check(t, s.SettleWebhook(ctx, due(then)[0], true))
		same(t, []int{len(due(then)), len(must(s.Webhooks(ctx, hook.Key, hook.Turn)))}, []int{0, 1})
		check(t, s.DeleteWebhook(ctx, read))
		same(t, len(must(s.Webhooks(ctx, hook.Key, hook.Turn))), 0)
	})
}

// expectMigrated checks a store that had one finished thread in the first format.
func expectMigrated(t *testing.T, s store.Store) {
	t.Helper()
	ctx, key, at := t.Context(), store.Key{Principal: "p", Agent: "a", ID: "t"}, time.UnixMicro(5)
	same(t, must(s.Thread(ctx, key)), store.Thread{Key: key, Ref: 7, Epoch: 3, Updated: at, Head: []byte("head"), Turns: []store.Turn{
		{ID: "turn-t", Status: "finished", Updated: at, Head: []byte("turn"), Expires: time.UnixMicro(0)},
	}})
	query := store.Query{Principal: "p", Agent: "a", Statuses: []string{"finished"}, Limit: 5}
	turns, total, err := s.Turns(ctx, query)
	same(t, []any{turns[0].ID, total, err}, []any{"turn-t", 1, nil})
	same(t, must(s.Unindexed(ctx, query, time.Now())), []store.Key{key})
}

// BenchmarkLists shows that what a request reads costs the same in a small store and a large one.
func BenchmarkLists(b *testing.B) {
	for _, size := range []int{2000, 200_000} {
		s := must(store.Open(b.TempDir(), false))
		benchmarkLists(b, s, size, func() {})
		_ = s.Close()
	}
}

func benchmarkLists(b *testing.B, s store.Store, size int, filled func()) {
	ctx := b.Context()
	var entries []store.IndexEntry
	for n := range size {
		change := thread(int64(n+1), "p", fmt.Sprint(n))
		change.Agent = []string{"a", "a", "b", "c"}[n%4]
		s.Write(change, func(error) {})
		change.Epoch = 1
		entries = append(entries, store.IndexEntry{Thread: change.Thread, Words: []string{"common", "n" + change.ID}})
	}
	must(s.Thread(ctx, store.Key{})) // waits for the writes
	if err := s.Index(ctx, entries); err != nil {
		b.Fatal(err)
	}
	filled()
	middle := &store.Position{Updated: entries[size/2].Updated, Ref: entries[size/2].Ref}
	threads := func(q store.Query) func() {
		q.Principal, q.Limit = "p", 50
		return func() { must(s.Threads(ctx, q)) }
	}
	turns := func(q store.Query) func() {
		q.Principal, q.Agent, q.Statuses, q.CountUpTo, q.Limit = "p", "a", []string{"running", "failed"}, 1000, 50
		return func() {
			_, total, err := s.Turns(ctx, q)
			must(total, err)
		}
	}
	for name, read := range map[string]func(){
		"threads":           threads(store.Query{After: middle}),
		"threads of agent":  threads(store.Query{Agent: "a", After: middle}),
		"common word":       threads(store.Query{Words: []string{"common"}, After: middle}),
		"rare word":         threads(store.Query{Words: []string{"common", "n7"}}),
		"turns":             turns(store.Query{After: middle}),
		"turns of a thread": turns(store.Query{ThreadID: "7"}),
		"unindexed":         func() { must(s.Unindexed(ctx, store.Query{Principal: "p", Limit: 50}, time.Now())) },
	} {
		b.Run(fmt.Sprintf("%s/%d", name, size), func(b *testing.B) {
			for b.Loop() {
				read()
			}
		})
	}
}
