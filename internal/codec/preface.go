package codec

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A Preface is what goes before the user's words, for an agent that keeps its own
// history and takes nothing but prompts.
type Preface struct {
	// Texts are the instructions and the transcript that the session lacks.
	Texts []string
	// Told is the hash of the instructions, to keep for the next call.
	Told uint64
	// Reports name what such an agent cannot be given.
	Reports []model.Report
}

// Postpone takes the texts out, for a prompt that is a command: an agent knows one only as the first
// block, and takes what follows for its argument. It reports whether the transcript was among them.
func (p *Preface) Postpone() (unseeded bool) {
	unseeded = slices.Contains(p.Reports, Seeded)
	p.Texts, p.Reports = nil, slices.DeleteFunc(p.Reports, func(r model.Report) bool { return r == Seeded })
	return unseeded
}

// NewPreface returns the preface for a fresh session, or one that has been told this before.
func NewPreface(call model.Call, fresh bool, told uint64) (p Preface, err error) {
	if instructions := Instructions(call); instructions != "" {
		if p.Told = xxhash.Sum64String(instructions); fresh || p.Told != told {
			p.Texts = append(p.Texts, instructions)
		}
	}
	if fresh {
		seed, err := Seed(call)
		if err != nil {
			return p, err
		}
		if seed != "" {
			p.Texts, p.Reports = append(p.Texts, seed), append(p.Reports, Seeded)
		}
	}
	if len(call.Tools) > 0 {
		p.Reports = append(p.Reports, Lost("the client's tools"))
	}
	if !jsonx.IsNull(call.State) && !jsonx.Equal(call.State, []byte(`{}`)) {
		p.Reports = append(p.Reports, Lost("the client's state"))
	}
	return p, nil
}
