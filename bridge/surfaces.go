package bridge

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"agentbridge/codecs/a2ui"
	"agentbridge/model"
)

// A canvas is what one call knows of its thread's surfaces.
type canvas struct {
	a2ui.Surfaces
	// changed are those that a client which does not draw has yet to be told of.
	changed []model.Surface
	// reshaped names those among them whose components changed. New data alone, such as a confirmation, asks nothing again.
	reshaped []string
	// timer is set while changes are being gathered, and logged is when the last were logged.
	timer  *time.Timer
	logged time.Time
}

// canvas reads the logs that have surfaces, when a call first needs them.
func (c *call) canvas() *canvas {
	if c.surfaces != nil {
		return c.surfaces
	}
	c.surfaces = new(canvas)
	var earlier []model.Surface
	for _, u := range c.thread.turns {
		// Without its log, an update to a turn's surface is reported as one to an unknown surface.
		if !u.head.HasSurfaces || u.head.Dropped || u.open(c.ctx) != nil {
			continue
		}
		for _, event := range u.events {
			if surface, ok := event.(model.Surface); ok {
				earlier = withSurface(earlier, surface)
			}
		}
	}
	for _, surface := range earlier {
		c.surfaces.Restore(surface)
	}
	return c.surfaces
}

func withSurface(surfaces []model.Surface, surface model.Surface) []model.Surface {
	return append(slices.DeleteFunc(surfaces, func(s model.Surface) bool { return s.ID == surface.ID }), surface)
}

// A surface is written whole at each change, so the changes to a large one are gathered:
// for a millisecond for each kB that it has.
const (
	smallestGathered = 16 << 10
	gatherTime       = time.Microsecond // for each byte
	longestGathering = time.Second
)

// draw takes the agent's A2UI messages into the log.
func (c *call) draw(data model.Data) {
	canvas := c.canvas()
	reports, size := canvas.Take(data)
	for _, report := range reports {
		c.turn.normalizer.Push(report)
	}
	wait := min(time.Duration(size)*gatherTime, longestGathering) - time.Since(canvas.logged)
	switch {
	case size < smallestGathered || wait <= 0:
		c.logSurfaces()
	case canvas.timer == nil:
		canvas.timer = time.AfterFunc(wait, func() { c.thread.update(c.logSurfaces) })
	}
}

// logSurfaces logs the changes that have been gathered.
func (c *call) logSurfaces() {
	canvas := c.surfaces
	if canvas == nil {
		return
	}
	if canvas.timer != nil {
		canvas.timer.Stop()
	}
	for _, event := range canvas.Changed(c.request.Renderer.Version) {
		if surface, ok := event.(model.Surface); ok {
			canvas.changed = withSurface(canvas.changed, surface)
			if bytes.Contains(surface.Change, []byte(`"components":`)) && !slices.Contains(canvas.reshaped, surface.ID) {
				canvas.reshaped = append(canvas.reshaped, surface.ID)
			}
		}
		c.turn.normalizer.Push(event)
	}
	canvas.timer, canvas.logged = nil, time.Now()
}

// describeSurfaces comes before a run's ending. It gives a client that may not draw
// the changed surfaces as text, and, if the run has finished, a form as an ask.
func (c *call) describeSurfaces(finished bool) {
	if c.surfaces == nil {
		return
	}
	c.logSurfaces()
	changed, reshaped, renderer, n := c.surfaces.changed, c.surfaces.reshaped, c.request.Renderer, c.turn.normalizer
	c.surfaces.changed, c.surfaces.reshaped = nil, nil
	if renderer.Version != model.NoUI && (renderer.Version != "" || c.request.acts()) {
		return
	}
	// An app that is written for its agent may draw without saying so, and an ask would block it.
	asks := finished && renderer.Forms && (renderer.Version == model.NoUI || c.request.Protocol != c.thread.agent.Protocol)
	for _, surface := range slices.Backward(changed) {
		if !asks || len(n.Asks()) > 0 || !slices.Contains(reshaped, surface.ID) {
			continue
		}
		if ask, simple := a2ui.Form(surface); simple {
			n.Push(model.Asked{Ask: ask})
		}
	}
	for _, surface := range changed {
		if text := a2ui.Markdown(surface); text != "" {
			id := "surface-" + surface.ID
			n.Push(model.TextStart{ID: id})
			n.Push(model.TextDelta{ID: id, Text: "\n\n" + text})
			n.Push(model.TextEnd{ID: id})
		}
	}
}

// acts reports whether the request ends with an action, which only a client that draws can send.
func (r *Request) acts() bool {
	return len(r.Messages) > 0 && r.Messages[len(r.Messages)-1].UI() != nil
}

// admitUI completes what a request says of its renderer, and checks its action.
func (r *Request) admitUI(agent Agent) error {
	r.Renderer.Version = cmp.Or(r.Renderer.Version, agent.UI)
	if !r.acts() {
		return nil
	}
	_, err := new(a2ui.Surfaces).ForAgent(r.Messages[len(r.Messages)-1].UI())
	return err
}

// withActions turns the answer to a surface's form into its action, and puts each new
// action in the agent's version. It reports false if nothing is left for the agent to hear.
func (c *call) withActions(in *model.Call) bool {
	answered := len(in.Answers) > 0
	var filled []model.Message
	in.Answers = slices.DeleteFunc(slices.Clone(in.Answers), func(answer model.Answer) bool {
		action, isForm := a2ui.Filled(answer)
		if action != nil {
			filled = append(filled, model.Message{ID: in.RunID, Role: model.User, Parts: []model.Part{model.Data{Name: model.UIData, Value: action}}})
		}
		if isForm {
			in.Native = nil
		}
		return isForm
	})
	if filled == nil && !slices.ContainsFunc(in.New, func(m model.Message) bool { return m.UI() != nil }) {
		return !answered || len(in.Answers)+len(in.New) > 0
	}
	in.New = slices.Concat(in.New, filled)
	for i, message := range in.New {
		in.New[i].Parts = slices.Clone(message.Parts)
		for j, part := range message.Parts {
			if data, _ := part.(model.Data); model.IsUI(part) {
				if value, err := c.canvas().ForAgent(data.Value); err == nil {
					in.New[i].Parts[j] = model.Data{Name: model.UIData, Value: value}
				}
			}
		}
	}
	stored, fresh := in.History, in.New
	in.History = func() ([]model.Message, error) {
		history, err := stored()
		for _, message := range fresh {
			if i := slices.IndexFunc(history, func(m model.Message) bool { return m.ID == message.ID && m.Role == model.User }); i >= 0 {
				history[i] = message
			} else {
				history = append(history, message)
			}
		}
		return history, err
	}
	return true
}

// finishAtOnce takes the agent's place when all that has happened is that the user turned a form down.
func finishAtOnce(model.Agent, context.Context, model.Call) reply { //nolint:revive // the signature of model.Agent.Run
	return func(yield func(model.ChatEvent, error) bool) { yield(model.End{Outcome: model.Finished}, nil) }
}
