package check

import (
	"bytes"
	"io"
	"math"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/frame"
	"agentbridge/model"
)

var (
	malformed = rule{"malformed", validEvents, "An event has the form that its protocol gives it.", "It fails the turn, or drops the event."}
	mended    = rule{"needs-repair", validEvents, "A tool call has JSON for its input, and a link in a question is a web address.",
		"It cannot show or run it. The bridge mends it."}
)

// decode passes replies through the protocol's own decoder and the normalizer, one
// frame at a time, so that each of their reports is known by the frame that caused it.
// Their reports on order are not used: they also mend what a specification allows.
func decode(c codec.Codec, replies []capture.Exchange, found func(rule rule, event []byte, detail string)) (log []model.ChatEvent) {
	var frames, lines [][]byte
	for _, x := range replies {
		for _, data := range framesOf(x) {
			line := oneLine(data)
			if x.Verb != "" && !isDataStream(x) {
				line = bytes.TrimSuffix(asEvent(data), []byte("\n"))
			}
			frames, lines = append(frames, data), append(lines, line)
		}
	}
	var current []byte
	events := c.Read(frame.Reader(func() (line []byte, err error) {
		if len(lines) == 0 {
			return nil, io.EOF
		}
		current, line, frames, lines = frames[0], lines[0], frames[1:], lines[1:]
		return line, nil
	}), math.MaxInt32)
	decoded := func(yield func(model.ChatEvent, error) bool) {
		for event, err := range events {
			if report, ok := event.(model.Report); ok && report.Code == model.MalformedEvent {
				found(malformed, current, report.Detail)
			} else if !yield(event, err) {
				return
			}
		}
	}
	codec.Normalize(c.Kind, decoded, func(event model.ChatEvent) {
		if report, ok := event.(model.Report); !ok {
			log = append(log, event)
		} else if report.Code == model.MalformedEvent {
			found(mended, current, report.Detail)
		}
	})
	return log
}

// answerIn returns the text of the answers in a log.
func answerIn(log []model.ChatEvent) (text string) {
	for _, message := range model.Transcript(log) {
		if message.Role == model.Assistant {
			text += message.Text()
		}
	}
	return text
}
