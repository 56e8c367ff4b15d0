package delta_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"agentbridge/internal/wire/delta"
)

func lines(from, to int) (text []byte) {
	for i := from; i < to; i++ {
		text = fmt.Appendf(text, "[%d] compiling src/module_%d.c\n", i, i*i)
	}
	return text
}

func TestADifferenceIsAsSmallAsTheChange(t *testing.T) {
	same := bytes.Repeat([]byte("checking ... yes\n"), 1000)
	for name, pair := range map[string][2][]byte{
		"appended":   {lines(0, 500), lines(0, 501)},
		"scrolled":   {lines(0, 500), lines(1, 501)},
		"inserted":   {lines(0, 500), slices.Concat(lines(0, 200), []byte("new"), lines(200, 500))},
		"repetitive": {slices.Concat(same, lines(0, 9)), slices.Concat(same[30:], lines(0, 10))},
	} {
		difference := delta.Between(pair[0], pair[1])
		if got, err := delta.Apply(pair[0], difference); err != nil || !bytes.Equal(got, pair[1]) || len(difference) > 100 {
			t.Errorf("%s: %d bytes, %v", name, len(difference), err)
		}
	}
}

func FuzzDelta(f *testing.F) {
	f.Add(lines(0, 9), lines(3, 12))
	f.Add([]byte(nil), []byte("\x01a\x05\x01"))
	f.Fuzz(func(t *testing.T, old, value []byte) {
		if got, err := delta.Apply(old, delta.Between(old, value)); err != nil || !bytes.Equal(got, value) {
			t.Errorf("got %q, %v", got, err)
		}
		_, _ = delta.Apply(old, value) // which must not panic
	})
}

func TestAChangeMovesFewCuts(t *testing.T) {
	old, value := lines(0, 20_000), slices.Concat(lines(0, 9000), []byte("new"), lines(9000, 20_000))
	known := map[string]bool{}
	for chunk := range delta.Chunks(old) {
		known[string(chunk)] = true
	}
	chunks := slices.Collect(delta.Chunks(value))
	if !bytes.Equal(slices.Concat(chunks...), value) {
		t.Error("the chunks are not the value")
	}
	if fresh := slices.DeleteFunc(chunks, func(chunk []byte) bool { return known[string(chunk)] }); len(known) < 30 || len(fresh) > 2 {
		t.Errorf("%d of %d chunks are new", len(fresh), len(known))
	}
}
