package bridge_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// The simulator drives one to three bridges on one store through random steps, on a
// fake clock, and checks the core's promises after each. Its parts are:
//
//	sim_world_test.go   the processes, and what is recorded of them
//	sim_steps_test.go   what users and operators do
//	sim_agent_test.go   what the agent does
//	sim_session_test.go what it does between turns
//	sim_store_test.go   each process's way to the store, with its faults
//	sim_checks_test.go  the promises
//	sim_trail_test.go   those of the audit trail
//
// SEQUENCES=N runs that many sequences, and SEED=N begins with that one.
func TestSimulation(t *testing.T) {
	first, count := numberFrom(t, "SEED", 0), numberFrom(t, "SEQUENCES", 300)
	const lanes = 4
	var found atomic.Bool
	for lane := range lanes {
		t.Run(fmt.Sprint("lane ", lane), func(t *testing.T) {
			t.Parallel()
			for seed := first + lane; seed < first+count && !found.Load(); seed += lanes {
				s := newSequence(seed)
				if got := s.play(t); got.broken != "" {
					found.Store(true)
					got = s.shorten(t, got)
					t.Fatalf("SEED=%d SEQUENCES=1, %+v\n%s\nbroken: %s", seed, s.setup, strings.Join(got.story, "\n"), got.broken)
				}
			}
		})
	}
}

func numberFrom(t *testing.T, variable string, otherwise int) int {
	text := os.Getenv(variable)
	if text == "" {
		return otherwise
	}
	n, err := strconv.Atoi(text)
	if err != nil {
		t.Fatalf("%s: %v", variable, err)
	}
	return n
}

// A setup is what stays the same through a sequence.
type setup struct {
	Processes                             int
	Outlive, Policy, Detachable, Sessions bool
}

type sequence struct {
	setup setup
	steps []step
}

// A step draws its details from a seed of its own, so it means much the same when others are left out.
type step struct {
	action func(*world, *rand.Rand)
	seed   uint64
	// hurried says that the next step does not wait for this one's effects.
	hurried bool
}

func newSequence(seed int) sequence {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	s := sequence{setup: setup{Processes: 1 + r.IntN(3), Outlive: r.IntN(3) == 0, Policy: r.IntN(3) == 0, Detachable: r.IntN(4) == 0}}
	s.setup.Sessions = !s.setup.Detachable && r.IntN(2) == 0
	actions := slices.Clone(userActions)
	if r.IntN(2) == 0 {
		actions = append(actions, mishaps...)
	}
	for range 5 + r.IntN(25) {
		s.steps = append(s.steps, step{action: actions[r.IntN(len(actions))], seed: r.Uint64(), hurried: r.IntN(5) == 0})
	}
	return s
}

// An outcome is the story of a sequence, and the first promise that it broke, if any.
type outcome struct {
	story  []string
	broken string
}

func (s sequence) play(t *testing.T) (got outcome) {
	defer func() {
		if fault := recover(); fault != nil { // synctest has found a goroutine that never ends
			got.broken = cmp.Or(got.broken, fmt.Sprint(fault))
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, s.setup)
		for _, step := range s.steps {
			w.do(func() { step.action(w, rand.New(rand.NewPCG(step.seed, 0))) })
			if !step.hurried && !w.settleAndCheck() {
				break
			}
		}
		w.comeToRest()
		got = w.close()
	})
	return got
}

// shorten leaves out every step that the failure does not need.
func (s sequence) shorten(t *testing.T, failure outcome) outcome {
	for i := range slices.Backward(s.steps) {
		shorter := sequence{s.setup, slices.Delete(slices.Clone(s.steps), i, i+1)}
		if got := shorter.play(t); got.broken != "" {
			s, failure = shorter, got
		}
	}
	return failure
}
