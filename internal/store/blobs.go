package store

import (
	"context"
	"slices"
	"strings"
)

// A Blob is a piece of a large value, which a thread holds once however many of its records name it.
type Blob struct {
	// Key is printable text that stands for the content.
	Key string
	// Data is called when the blob is written, so that a large change is not in memory twice.
	Data func() []byte
}

// LargestBlob is the most bytes that a blob should have.
const LargestBlob = 192 << 10

// blobsAtOnce is the same for every query, so that there is one statement to prepare.
const blobsAtOnce = 32

var selectBlobs = "SELECT key, data FROM {blobs} WHERE thread = ? AND key IN (?" + strings.Repeat(", ?", blobsAtOnce-1) + ")"

type storedBlob struct {
	key  string
	data []byte
}

func blobFields(b *storedBlob) []any { return []any{&b.key, &b.data} }

func (db shared) Blobs(ctx context.Context, ref int64, keys []string) (map[string][]byte, error) {
	found := make(map[string][]byte, len(keys))
	for some := range slices.Chunk(keys, blobsAtOnce) {
		args := []any{ref}
		for i := range blobsAtOnce {
			args = append(args, some[min(i, len(some)-1)])
		}
		blobs, err := readAll(ctx, db, blobFields, newStatement(selectBlobs, args...))
		if err != nil {
			return nil, err
		}
		for _, blob := range blobs {
			found[blob.key] = blob.data
		}
	}
	return found, nil
}

func (db shared) RecordsSize(ctx context.Context, ref int64, first, last int) (int, error) {
	size, err := readAll(ctx, db, column[int], newStatement(
		"SELECT CAST(coalesce(sum(length(data)), 0) AS bigint) FROM {records} WHERE thread = ? AND turn BETWEEN ? AND ?", ref, first, last))
	if err != nil {
		return 0, err
	}
	return size[0], nil
}
