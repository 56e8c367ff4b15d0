// Package wait is how tests wait for something that must happen, so that a fault fails a test and does not hang it.
package wait

import (
	"testing"
	"time"
)

// Patience bounds every such wait.
const Patience = time.Minute

// Until returns once a condition holds.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
