package daemon

import (
	"context"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"agentbridge/internal/store"
	"agentbridge/model"
)

// ledgerQuery selects the caller's own entries, or everyone's for an operator who names nobody.
func (d *Daemon) ledgerQuery(r *http.Request) (query store.LedgerQuery, err error) {
	given := r.URL.Query()
	query = store.LedgerQuery{Agent: given.Get("agent"), ThreadID: given.Get("thread"), Everyone: d.isOperator(r) && given.Get("principal") == ""}
	if query.Principal, err = d.subject(r); err != nil {
		return query, err
	}
	if query.Since, err = readTime(given.Get("since"), "since"); err != nil {
		return query, err
	}
	query.Until, err = readTime(given.Get("until"), "until")
	return query, err
}

func readTime(text, name string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, strings.Replace(text, " ", "+", 1)); err == nil { // a query reads + as a space
			return at, nil
		}
	}
	return time.Time{}, model.Errorf(model.Invalid, "%s must be a day such as 2026-01-05, or a time such as 2026-01-05T09:30:00Z", name)
}

type auditPage struct {
	Entries []model.JSON `json:"entries"`
	Next    string       `json:"next_cursor,omitempty"`
}

func (d *Daemon) listAudit(r *http.Request) (any, error) {
	query, err := d.ledgerQuery(r)
	if err != nil {
		return nil, err
	}
	if query.Limit, err = pageSize(r.URL.Query()); err != nil {
		return nil, err
	}
	if cursor := r.URL.Query().Get("cursor"); cursor != "" {
		if query.After, err = readAuditCursor(cursor); err != nil {
			return nil, err
		}
	}
	entries, more, err := d.ledgers.Audit(r.Context(), query)
	if err != nil {
		return nil, storeFailed(err)
	}
	var page auditPage
	for _, entry := range entries {
		page.Entries = append(page.Entries, entry.Body)
	}
	if more && len(entries) > 0 {
		last := entries[len(entries)-1]
		page.Next = base64.RawURLEncoding.EncodeToString([]byte(strconv.FormatInt(last.Time.UnixMicro(), 10) + "." + last.ID))
	}
	return page, nil
}

func readAuditCursor(cursor string) (*store.AuditEntry, error) {
	text, _ := base64.RawURLEncoding.DecodeString(cursor) // what is not base64 fails below
	number, id, _ := strings.Cut(string(text), ".")
	micros, err := strconv.ParseInt(number, 10, 64)
	if err != nil || uuid.Validate(id) != nil {
		return nil, model.Errorf(model.Invalid, "the cursor is not one that an earlier page gave")
	}
	return &store.AuditEntry{ID: id, Time: time.UnixMicro(micros)}, nil
}

func storeFailed(err error) error {
	return model.Errorf(model.StoreFailed, "the conversation store failed: %v", err)
}

type usageView struct {
	Principal string `json:"principal"`
	Agent     string `json:"agent"`
	Day       string `json:"day"`
	Input     int64  `json:"input_tokens"`
	Output    int64  `json:"output_tokens"`
	Total     int64  `json:"total_tokens"`
	// Cost is by currency.
	Cost map[string]float64 `json:"cost,omitempty"`
}

func (d *Daemon) listUsage(r *http.Request) (any, error) {
	query, err := d.ledgerQuery(r)
	if err != nil {
		return nil, err
	}
	query.Since = query.Since.Truncate(24 * time.Hour)
	usage, err := readUsage(r.Context(), d.ledgers, query)
	return map[string]any{"usage": usage}, err
}

// readUsage joins the store's rows, of which a day has one for each currency.
func readUsage(ctx context.Context, ledgers store.Ledgers, query store.LedgerQuery) (views []usageView, err error) {
	rows, err := ledgers.Usage(ctx, query)
	if err != nil {
		return nil, storeFailed(err)
	}
	for i, row := range rows {
		if i == 0 || row.Principal != rows[i-1].Principal || row.Agent != rows[i-1].Agent || !row.Day.Equal(rows[i-1].Day) {
			views = append(views, usageView{Principal: row.Principal, Agent: row.Agent, Day: row.Day.UTC().Format(time.DateOnly), Cost: map[string]float64{}})
		}
		view := &views[len(views)-1]
		view.Input, view.Output, view.Total = view.Input+row.Input, view.Output+row.Output, view.Total+row.Total
		if row.Cost > 0 {
			view.Cost[row.Currency] = float64(row.Cost) / store.CostUnits
		}
	}
	return views, nil
}
