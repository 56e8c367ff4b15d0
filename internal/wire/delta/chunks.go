package delta

import (
	"iter"
	"math/rand/v2"
)

const (
	shortestChunk = 2 << 10
	longestChunk  = 64 << 10
	// cutBits makes a chunk about 8 KiB longer than the shortest.
	cutBits = 13
)

// gear has a fixed random number for each byte. Other numbers would only make other cuts.
var gear = func() (table [256]uint64) {
	random := rand.NewPCG(1, 1)
	for i := range table {
		table[i] = random.Uint64()
	}
	return table
}()

// Chunks cuts a value at places that depend only on the bytes just before them. So two
// values that differ in one place have the same chunks but one or two, even if all after it has moved.
func Chunks(value []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(value) > 0 {
			end, hash := min(len(value), longestChunk), uint64(0)
			for i := shortestChunk; i < end; i++ {
				if hash = hash<<1 + gear[value[i]]; hash>>(64-cutBits) == 0 {
					end = i + 1
				}
			}
			if !yield(value[:end]) {
				return
			}
			value = value[end:]
		}
	}
}
