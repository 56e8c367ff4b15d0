// Package wait is how tests wait for something that must happen, so that a fault fails a test and does not hang it.
package wait

import (
	"testing"
	"time"
)

// Patience bounds a wait for what may come a moment after the reply that a test has read.
const Patience = 20 * time.Second

// Until returns once a condition holds, and fails the test after [Patience].
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	poll(t, Patience, what, holds)
}

// Long is [Until] for what takes real time: a process that starts, a lease that lapses, a load that drains.
func Long(t testing.TB, what string, holds func() bool) {
	t.Helper()
	poll(t, time.Minute, what, holds)
}

func poll(t testing.TB, patience time.Duration, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
