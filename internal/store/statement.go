package store

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A statement is SQL that both databases run. A table's name is written in braces,
// and each argument as a question mark.
type statement struct {
	text string
	args []any
}

func newStatement(text string, args ...any) *statement { return &statement{text, args} }

func (s *statement) add(text string, args ...any) *statement {
	s.text, s.args = s.text+" "+text, append(s.args, args...)
	return s
}

// clientText is a string that a client chose, which PostgreSQL keeps as bytes.
type clientText string

// Scan reads it from either database.
func (c *clientText) Scan(value any) error {
	switch v := value.(type) {
	case string:
		*c = clientText(v)
	case []byte:
		*c = clientText(v)
	default:
		return fmt.Errorf("a stored text is a %T", value)
	}
	return nil
}

// A database runs statements.
type database interface {
	// read calls row for the destinations of each row's columns.
	read(ctx context.Context, s *statement, row func() []any) error
	// change returns the number of rows changed.
	change(ctx context.Context, s *statement) (int64, error)
	// remove is change for a deletion, and tidy must follow it.
	remove(ctx context.Context, s *statement) (int64, error)
	// tidy clears away what deletions have left on the disk.
	tidy()
	// hasWords is the search index's side of a query: the rows w that have all of its
	// words, and the column in which they hold their thread.
	hasWords(query Query) (rows *statement, thread string)
	// byTime adds what a query of the threads t needs to read them in order from an index.
	byTime(query Query, s *statement)
}

// shared has the part of [Store] that is the same SQL for both databases.
type shared struct{ database }

// readAll runs a query; fields says where the columns of a row go.
func readAll[T any](ctx context.Context, db database, fields func(*T) []any, s *statement) (all []T, err error) {
	err = db.read(ctx, s, func() []any {
		all = append(all, *new(T))
		return fields(&all[len(all)-1])
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

var unbrace = strings.NewReplacer("{", "", "}", "")

func (s *sqlite) read(_ context.Context, query *statement, row func() []any) error {
	return s.view(func(c *statements) error {
		_, err := collect(c, func(*struct{}) []any { return row() }, unbrace.Replace(query.text), query.args...)
		return err
	})
}

func (s *sqlite) change(_ context.Context, query *statement) (int64, error) {
	return s.run(grows, query)
}

func (s *sqlite) remove(_ context.Context, query *statement) (int64, error) {
	return s.run(frees, query)
}

func (s *sqlite) run(kind jobKind, query *statement) (changed int64, err error) {
	err = s.do(job{kind: kind, run: func() (err error) {
		changed, err = s.exec(unbrace.Replace(query.text), query.args...)
		return err
	}})
	return changed, err
}

func (p *postgres) read(ctx context.Context, query *statement, row func() []any) error {
	text, args := query.forPostgres()
	_, err := fetch(ctx, p, func(*struct{}) []any { return row() }, text, args...)
	return err
}

func (p *postgres) change(ctx context.Context, query *statement) (int64, error) {
	text, args := query.forPostgres()
	return p.exec(ctx, text, args...)
}

func (p *postgres) remove(ctx context.Context, query *statement) (int64, error) {
	return p.change(ctx, query)
}

// tidy is left to the server's own vacuum.
func (*postgres) tidy() {}

var (
	prefixTables = strings.NewReplacer("{", "agentbridge_", "}", "")
	placeholder  = regexp.MustCompile(`\?`)
)

func (s *statement) forPostgres() (text string, args []any) {
	text = placeholder.ReplaceAllStringFunc(prefixTables.Replace(s.text), func(string) string {
		arg := s.args[len(args)]
		if chosen, ok := arg.(clientText); ok {
			arg = []byte(chosen)
		}
		args = append(args, arg)
		return "$" + strconv.Itoa(len(args))
	})
	return text, args
}
