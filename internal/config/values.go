package config

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Duration is written as 90s, 15m, 12h or 30d.
type Duration time.Duration

// Std converts d for package time.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// UnmarshalText reads a positive duration.
func (d *Duration) UnmarshalText(text []byte) error {
	value, err := time.ParseDuration(string(text))
	if number, ok := strings.CutSuffix(string(text), "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		value = time.Duration(days) * day.Std()
	}
	if err != nil || value <= 0 {
		return fmt.Errorf("%q is not a duration such as 90s, 15m, 12h or 30d", text)
	}
	*d = Duration(value)
	return nil
}

// Size is a number of bytes, written as 4096, 512KiB or 64MiB.
type Size int

// UnmarshalText reads a positive size.
func (s *Size) UnmarshalText(text []byte) error {
	value, err := humanize.ParseBytes(string(text))
	if err != nil || value == 0 || value > math.MaxInt/2 {
		return fmt.Errorf("%q is not a size such as 512KiB or 64MiB", text)
	}
	*s = Size(value)
	return nil
}

// A choice is a string setting with a fixed set of values.
type choice interface{ Choices() []string }

// Choose returns an error unless value is one of the setting's values.
func Choose(setting choice, value string) error {
	if choices := setting.Choices(); !slices.Contains(choices, value) {
		return fmt.Errorf("%q is not one of: %s", value, strings.Join(choices, ", "))
	}
	return nil
}

// OnDisconnect is what becomes of a run whose client leaves.
type OnDisconnect string

// The values of OnDisconnect.
const (
	Cancel   OnDisconnect = "cancel"
	Continue OnDisconnect = "continue"
)

// Choices lists the values.
func (OnDisconnect) Choices() []string { return []string{string(Cancel), string(Continue)} }

// Isolate is what gets a process of its own.
type Isolate string

// The values of Isolate.
const (
	ByPrincipal Isolate = "principal"
	ByThread    Isolate = "thread"
)

// Choices lists the values.
func (Isolate) Choices() []string { return []string{string(ByPrincipal), string(ByThread)} }

// Approvals is how a client is asked.
type Approvals string

// InText asks in words.
const InText Approvals = "text"

// Choices lists the values.
func (Approvals) Choices() []string { return []string{"native", string(InText)} }

// A2UI is how surfaces are shown.
type A2UI string

// Choices lists the values.
func (A2UI) Choices() []string { return []string{"1.0", "0.9", "markdown"} }

// LogLevel is a level of the log.
type LogLevel string

// Choices lists the values.
func (LogLevel) Choices() []string { return []string{"debug", "info", "warn", "error"} }

// Action is what a rule does with a call that it matches.
type Action string

// The values of Action.
const (
	Allow Action = "allow"
	Deny  Action = "deny"
	Ask   Action = "ask"
)

// Choices lists the values.
func (Action) Choices() []string { return []string{string(Allow), string(Deny), string(Ask)} }

// ToolKind is a sort of action, in ACP's words.
type ToolKind string

// Choices lists the values.
func (ToolKind) Choices() []string {
	return []string{"read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode", "other"}
}
