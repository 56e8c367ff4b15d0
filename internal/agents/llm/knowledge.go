package llm

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/rs/zerolog"
	_ "modernc.org/sqlite" // the driver

	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const (
	passageSize = 1500
	mostHits    = 6
)

var documentTypes = map[string]string{
	".md": "text/markdown", ".markdown": "text/markdown", ".mdx": "text/markdown", ".txt": "text/plain", ".text": "text/plain", ".rst": "text/plain",
}

// knowledge is a full-text index in memory. It is built by the first search, and
// each later one takes in the files that have changed.
type knowledge struct {
	folders []config.Path
	log     zerolog.Logger

	mu      sync.Mutex
	db      *sql.DB
	indexed map[document]version
}

type document struct{ folder, name string }

type version struct{ size, changed int64 }

func newKnowledge(folders []config.Path, log zerolog.Logger) (*knowledge, error) {
	for _, folder := range folders {
		if _, err := os.ReadDir(string(folder)); err != nil {
			return nil, fmt.Errorf("knowledge: %w", err)
		}
	}
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // the connection is the database
	return &knowledge{folders: folders, log: log, db: db}, nil
}

func (k *knowledge) Close() error { return k.db.Close() }

func (k *knowledge) offer(context.Context, model.Call) (string, []tool, error) {
	return "You have documents. Call search_knowledge before you answer what they may cover, and name the files that you draw on.",
		[]tool{{Tool: textTool("search_knowledge", "Finds passages of the documents by their words.", "query", "A few keywords."), run: k.search}}, nil
}

func (k *knowledge) search(_ context.Context, r *run, call model.ToolCallContext) (model.ToolResult, error) {
	hits, err := k.find(jsonx.Parse(call.Input).String("query"))
	if err != nil {
		return model.ToolResult{}, err
	}
	if len(hits) == 0 {
		return textResult("No passage has these words."), nil
	}
	for i, h := range hits {
		if !slices.ContainsFunc(hits[:i], func(earlier hit) bool { return earlier.File == h.File }) {
			r.emit(model.Source{ID: h.File, Title: h.File, Filename: h.File, MediaType: documentTypes[strings.ToLower(path.Ext(h.File))]})
		}
	}
	return model.ToolResult{Output: jsonx.Marshal(hits)}, nil
}

type hit struct {
	File string `json:"file"`
	Text string `json:"text"`
}

// find takes no context, since a cancelled statement would cost the connection, and so the index.
func (k *knowledge) find(query string) (hits []hit, err error) {
	// Each word is quoted, so that nothing in a query is FTS5 syntax.
	words := strings.FieldsFunc(query, func(r rune) bool { return !unicode.In(r, unicode.L, unicode.N, unicode.M) })
	if len(words) == 0 {
		return nil, errors.New("the query has no words")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.refresh(); err != nil {
		return nil, err
	}
	rows, err := k.db.Query(`SELECT name, text FROM passages WHERE passages MATCH ? ORDER BY rank LIMIT ?`, `"`+strings.Join(words, `" OR "`)+`"`, mostHits)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var h hit
		if err := rows.Scan(&h.File, &h.Text); err != nil {
			return nil, err
		}
		hits = append(hits, h)
	}
	return hits, rows.Err()
}

func (k *knowledge) refresh() error {
	current := k.scan()
	if k.indexed != nil && maps.Equal(current, k.indexed) {
		return nil
	}
	tx, err := k.db.Begin()
	if err != nil {
		return err
	}
	exec := func(statement string, args ...any) {
		if err == nil {
			_, err = tx.Exec(statement, args...)
		}
	}
	exec(`CREATE VIRTUAL TABLE IF NOT EXISTS passages USING fts5(folder UNINDEXED, name, text, tokenize = 'porter unicode61')`)
	for doc, was := range k.indexed {
		if current[doc] != was {
			exec(`DELETE FROM passages WHERE folder = ? AND name = ?`, doc.folder, doc.name)
		}
	}
	for doc, is := range current {
		if was, known := k.indexed[doc]; known && was == is {
			continue
		}
		text, unread := readText(doc.folder, doc.name)
		if unread != nil {
			k.log.Warn().Msgf("left a file of %s out of the knowledge: %v", doc.folder, unread)
			continue
		}
		for _, passage := range passages(text) {
			exec(`INSERT INTO passages VALUES (?, ?, ?)`, doc.folder, doc.name, passage)
		}
	}
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	if err = tx.Commit(); err == nil {
		k.indexed = current
	}
	return err
}

// scan finds the documents, and passes over hidden files and folders.
func (k *knowledge) scan() map[document]version {
	found := map[document]version{}
	for _, folder := range k.folders {
		_ = fs.WalkDir(os.DirFS(string(folder)), ".", func(name string, entry fs.DirEntry, err error) error {
			hidden := name != "." && strings.HasPrefix(path.Base(name), ".")
			switch {
			case err != nil:
				k.log.Warn().Msgf("left a folder of %s out of the knowledge: %v", folder, err)
			case hidden && entry.IsDir():
				return fs.SkipDir
			case !hidden && !entry.IsDir() && documentTypes[strings.ToLower(path.Ext(name))] != "":
				if info, err := os.Stat(filepath.Join(string(folder), name)); err == nil {
					found[document{string(folder), name}] = version{info.Size(), info.ModTime().UnixNano()}
				}
			}
			return nil
		})
	}
	return found
}

// passages cuts a text at the last heading, paragraph, line or word that fits.
func passages(text string) (all []string) {
	for text = strings.TrimSpace(text); len(text) > passageSize; {
		window := strings.ToValidUTF8(text[:passageSize], "")
		cut := len(window)
		for _, boundary := range []string{"\n#", "\n\n", "\n", " "} {
			if i := strings.LastIndex(window, boundary); i > passageSize/4 {
				cut = i
				break
			}
		}
		all, text = append(all, text[:cut]), strings.TrimSpace(text[cut:])
	}
	if text != "" {
		all = append(all, text)
	}
	return all
}
