package codectest

import (
	"testing"
	"time"
)

// Patience bounds a wait for something that must happen, so that a fault fails the test and does not hang it.
const Patience = 20 * time.Second

// Eventually waits for what may come a moment after the reply that a test has read.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never: %s", what)
		}
	}
}
