//go:build race

package codectest

// RaceAllowance is added to a bound on allocations, since under the race detector
// a sync.Pool drops some of what it is given.
const RaceAllowance = 2
