//go:build !race

package codectest

// RaceAllowance is added to a bound on allocations; it is more than 0 only under the race detector.
const RaceAllowance = 0
