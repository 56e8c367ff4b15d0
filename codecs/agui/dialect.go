package agui

import (
	"slices"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A dialect is the habits of one framework. What it does in the usual way is left out.
type dialect struct {
	name string
	// recognises tells the framework by an event of this type. It marks no member as read.
	recognises func(kind string, event *jsonx.Object) bool
	// asks reads the interrupts of a run's ending, and the on_interrupt events before it.
	asks func(d *decoder, interrupts []*jsonx.Object, legacy [][]byte) []model.Ask
	// innerState names the members of its state that are its own workings. Clients of other
	// protocols get neither those, nor its raw events.
	innerState []string
	// keepsHistory says that it adds to a history of its own, and ignores changes to ours.
	keepsHistory bool
	// tears says that a run which stops early can leave that history with an open call.
	tears bool
}

// dialects are in the order in which they are tried. Mastra once sent LangGraph's on_interrupt too.
var dialects = []*dialect{&mastraDialect, &langGraphDialect, &pydanticDialect}

// plainDialect is that of an agent which is known only by its protocol.
var plainDialect dialect

func dialectNamed(name string) *dialect {
	if i := slices.IndexFunc(dialects, func(d *dialect) bool { return d.name == name }); i >= 0 {
		return dialects[i]
	}
	return &plainDialect
}

func dialectNames() (names []string) {
	for _, d := range dialects {
		names = append(names, d.name)
	}
	return names
}

// reading is the agent's settings for its decoder.
type reading struct {
	// setting is the dialect as configured, which is empty for auto.
	setting                 string
	approveWith, refuseWith model.JSON
	dropsRaw, dropsState    bool
	// inWords says that clients are asked in text, and so answer in it.
	inWords bool
}

func (d *decoder) recognise(kind string, event *jsonx.Object) {
	if d.dialect != "" || d.setting != "" {
		return
	}
	for _, known := range dialects {
		if known.recognises(kind, event) {
			d.dialect = known.name
			return
		}
	}
}

// hidesWorkings reports whether the framework's raw events and inner state are left out.
func (d *decoder) hidesWorkings() bool {
	return d.foreign && d.dialect != "" && dialectNamed(d.dialect).innerState != nil
}

// drops reports whether an event is left out, and otherwise leaves out its raw twin if need be.
func (d *decoder) drops(kind string, event *jsonx.Object) bool {
	if d.dropsRaw || d.hidesWorkings() {
		event.Skip("rawEvent")
		if kind == "RAW" {
			return true
		}
	}
	return d.dropsState && (kind == "STATE_SNAPSHOT" || kind == "STATE_DELTA")
}

// outerState returns a snapshot of the state without the framework's workings, or nil if that is no news.
func (d *decoder) outerState(state []byte) []byte {
	if !d.hidesWorkings() || !jsonx.IsObject(state) {
		return state
	}
	o := jsonx.Parse(state)
	o.Skip(dialectNamed(d.dialect).innerState...)
	outer := o.Rest()
	if outer == nil || string(outer) == string(d.state) {
		return nil
	}
	d.state = outer
	return outer
}
