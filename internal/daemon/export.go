package daemon

import (
	"context"
	"io"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"agentbridge/bridge"
	"agentbridge/internal/store"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

type exportedThread struct {
	Principal string `json:"principal"`
	threadView
	Turns    []turnView `json:"turns"`
	Replaced []turnView `json:"replaced"`
}

// Export writes what a store holds of a principal, or of everyone, as one JSON object in the forms of the admin API.
// It has only one thread in memory at a time.
func Export(ctx context.Context, w io.Writer, archive *bridge.Archive, ledgers store.Ledgers, query store.LedgerQuery) error {
	out := exporter{Encoder: jsontext.NewEncoder(w, jsontext.WithIndent("  "), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))}
	out.tokens(jsontext.BeginObject, jsontext.String("exported"), jsontext.String(time.Now().UTC().Format(time.RFC3339)))
	if !query.Everyone {
		out.tokens(jsontext.String("principal"), jsontext.String(query.Principal))
	}
	out.tokens(jsontext.String("threads"), jsontext.BeginArray)
	if err := out.threads(ctx, archive, query); err != nil {
		return err
	}
	out.tokens(jsontext.EndArray, jsontext.String("audit"), jsontext.BeginArray)
	if err := out.audit(ctx, ledgers, query); err != nil {
		return err
	}
	usage, err := readUsage(ctx, ledgers, query)
	if err != nil {
		return err
	}
	out.tokens(jsontext.EndArray, jsontext.String("usage"))
	out.value(jsonx.Marshal(usage))
	out.tokens(jsontext.EndObject)
	return out.err
}

// An exporter keeps the first error of its writer.
type exporter struct {
	*jsontext.Encoder
	err error
}

func (e *exporter) tokens(tokens ...jsontext.Token) {
	for _, token := range tokens {
		if e.err == nil {
			e.err = e.WriteToken(token)
		}
	}
}

func (e *exporter) value(value []byte) {
	if e.err == nil {
		e.err = e.WriteValue(value)
	}
}

func (e *exporter) threads(ctx context.Context, archive *bridge.Archive, query store.LedgerQuery) error {
	threads, err := archive.Threads(ctx, bridge.Query{Principal: query.Principal, Agent: query.Agent}, query.Everyone)
	if err != nil {
		return err
	}
	for _, thread := range threads {
		var replaced []bridge.TurnLog
		turns, err := archive.History(ctx, thread.ThreadKey)
		if err == nil {
			replaced, err = archive.Dropped(ctx, thread.ThreadKey)
		}
		if err != nil && model.AsError(err, model.Internal).Kind == model.NotFound {
			continue // it has been deleted meanwhile
		} else if err != nil {
			return err
		}
		e.value(jsonx.Marshal(exportedThread{
			Principal: thread.Principal, threadView: viewThread(thread), Turns: viewTurns(turns), Replaced: viewTurns(replaced),
		}))
	}
	return e.err
}

func (e *exporter) audit(ctx context.Context, ledgers store.Ledgers, query store.LedgerQuery) error {
	for query.Limit = maxPage; ; {
		page, more, err := ledgers.Audit(ctx, query)
		if err != nil {
			return storeFailed(err)
		}
		for _, entry := range page {
			e.value(entry.Body)
		}
		if !more || len(page) == 0 {
			return e.err
		}
		query.After = &page[len(page)-1]
	}
}
