package bridge

import (
	"cmp"
	"context"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	"agentbridge/internal/store"
	"agentbridge/model"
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

// checkTokens refuses a run once its principal has used the day's tokens. One may still say no to an ask.
func (t *thread) checkTokens(ctx context.Context, req *Request, d decision) error {
	limit := t.bridge.limits.TokensPerDay
	onlyRefuses := d.action == answer && d.later == nil &&
		!slices.ContainsFunc(d.start.Answers, func(a model.Answer) bool { return a.Verdict == model.Granted })
	if limit == 0 || d.action == refuse || d.action == join || onlyRefuses || req.Subtask {
		return nil
	}
	used, err := t.bridge.TokensToday(ctx, t.key.Principal)
	if err != nil || used < int64(limit) {
		return err
	}
	failure := busy(model.RateLimited, "you have used your %d tokens for today; the count starts again at midnight UTC", limit)
	failure.RetryAfter = strconv.Itoa(int(time.Until(today().Add(day)).Seconds()) + 1)
	return failure
}

// mostCounted bounds each figure of one run, so that no agent's word can make a sum overflow.
const mostCounted = 1 << 50

// currencyCode keeps an agent from filling the sums and the metrics with names of its own.
var currencyCode = regexp.MustCompile(`^[A-Z]{3}$`)

func countable(n int64) int64 { return min(max(n, 0), mostCounted) }

// countUsage adds what an ending reports to the day's sums, and returns that.
func (u *turn) countUsage(end model.End) store.Usage {
	t := u.thread
	used := store.Usage{Day: today()}
	for _, part := range end.Usage {
		input, output := countable(part.Input), countable(part.Output)
		used.Input, used.Output = countable(used.Input+input), countable(used.Output+output)
		used.Total = countable(used.Total + cmp.Or(countable(part.Total), input+output))
	}
	if cost := t.costOf(end.Cost); cost > 0 && currencyCode.MatchString(end.Cost.Currency) {
		used.Cost, used.Currency = int64(min(math.Round(cost*store.CostUnits), mostCounted)), end.Cost.Currency
	}
	sum := used
	if u.head.Subtask { // the run that it works for reports these tokens as its own
		sum.Input, sum.Output, sum.Total = 0, 0, 0
	}
	if sum.Total == 0 && sum.Cost == 0 {
		return used
	}
	t.pending.ledger.Usage = append(t.pending.ledger.Usage, sum)
	t.afterStore(func() {
		if hook := t.bridge.hooks.Used; hook != nil {
			hook(t.key.Agent, model.Usage{Input: sum.Input, Output: sum.Output, Total: sum.Total},
				model.Cost{Amount: float64(sum.Cost) / store.CostUnits, Currency: sum.Currency})
		}
	})
	return used
}

// costOf returns what one run has cost, though the agent may have given the sum for its session.
func (t *thread) costOf(cost model.Cost) float64 {
	if !cost.Cumulative {
		return cost.Amount
	}
	before := t.head.SessionCost
	t.head.SessionCost = cost.Amount
	if cost.Amount < before { // the agent has begun to count anew
		return cost.Amount
	}
	return cost.Amount - before
}
