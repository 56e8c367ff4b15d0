package bridge

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"agentbridge/internal/store"
	"agentbridge/model"
)

// Runs do not write the search index. A search first brings its caller's threads up
// to date, and a bridge that has nothing to do does so for everyone's.
const (
	indexEvery      = time.Minute
	indexBatch      = 64
	mostSearchWords = 64
	// longestWord keeps keys and encoded data out of the index, in bytes.
	longestWord = 100
)

// wordsOf returns the words of a text in lower case, each once. In scripts that are
// written without spaces, each character counts as a word.
func wordsOf(text string) []string {
	var words []string
	isBreak := func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) }
	for field := range strings.FieldsFuncSeq(strings.ToLower(text), isBreak) {
		start := 0
		for i, r := range field {
			if r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai) {
				words, start = append(words, field[start:i], string(r)), i+len(string(r))
			}
		}
		words = append(words, field[start:])
	}
	for i, word := range words {
		words[i] = strings.ToValidUTF8(word[:min(len(word), longestWord)], "")
	}
	slices.Sort(words)
	return slices.DeleteFunc(slices.Compact(words), func(word string) bool { return word == "" })
}

// index indexes the threads of a query's principal that have changed, for as long as goOn says.
func (b *Bridge) index(ctx context.Context, query store.Query, goOn func() bool) error {
	query.Limit = indexBatch
	for began := time.Now(); goOn(); {
		keys, err := b.store.Unindexed(ctx, query, began)
		if err != nil {
			return storeFailed(err)
		}
		if len(keys) == 0 {
			break
		}
		entries := make([]store.IndexEntry, len(keys))
		for i, key := range keys {
			if entries[i], err = b.indexEntry(ctx, key); err != nil {
				return err
			}
		}
		if err := b.store.Index(ctx, entries); err != nil {
			return storeFailed(err)
		}
		if len(keys) < indexBatch || ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}

// indexEntry reads a thread's title, and what its user and its agent said. It passes
// over damaged data, which would otherwise stop every search.
func (b *Bridge) indexEntry(ctx context.Context, key store.Key) (store.IndexEntry, error) {
	thread, err := b.store.Thread(ctx, key)
	if err != nil {
		return store.IndexEntry{}, storeFailed(err)
	}
	logs, err := loading{bridge: b, ref: thread.Ref, depth: words, essential: true}.logs(ctx, len(thread.Turns))
	if err != nil && (model.AsError(err, model.Internal).Kind == model.Overloaded || b.store.Check(ctx) != nil) {
		return store.IndexEntry{}, err
	}
	var head threadHead
	_ = decode(thread.Head, &head)
	texts := []string{head.Title}
	for i, log := range logs {
		var turn turnHead
		if decode(thread.Turns[i].Head, &turn) != nil || turn.Dropped {
			continue
		}
		for _, message := range model.Transcript(log) {
			for _, part := range message.Parts {
				if text, ok := part.(model.Text); ok && !text.Reasoning && message.Role != model.System {
					texts = append(texts, text.Text)
				}
			}
		}
	}
	return store.IndexEntry{Thread: thread, Words: wordsOf(strings.Join(texts, " "))}, nil
}

// indexWhenIdle keeps short what a search has to catch up on.
func (b *Bridge) indexWhenIdle() {
	idle := func() bool {
		owned, err := b.store.Owned(b.life)
		return err == nil && len(owned[b.store.Self()]) == 0
	}
	for {
		select {
		case <-b.life.Done():
			return
		case <-time.After(indexEvery):
			_ = b.index(b.life, store.Query{Everyone: true}, idle) // the next search reports a fault that lasts
		}
	}
}
