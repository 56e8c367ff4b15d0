package bridge

import (
	"context"
	"time"

	"agentbridge/internal/store"
)

const day = 24 * time.Hour

// today is the midnight, in UTC, with which the day began.
func today() time.Time { return time.Now().UTC().Truncate(day) }

// TokensToday adds up what a principal has used since midnight in UTC, through any process.
func (b *Bridge) TokensToday(ctx context.Context, principal string) (total int64, err error) {
	sums, err := b.store.Usage(ctx, store.LedgerQuery{Principal: principal, Since: today()})
	if err != nil {
		return 0, storeFailed(err)
	}
	for _, sum := range sums {
		total += sum.Total
	}
	return total, nil
}
