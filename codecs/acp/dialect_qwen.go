package acp

import (
	"slices"
	"strconv"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// These are the habits of Qwen Code, which keeps its own members in _meta.

func qwenToolName(update *jsonx.Object) string { return update.Object("_meta").String("toolName") }

// qwenUsage reads the tokens of one call of the model, which come on a chunk with no text.
func qwenUsage(chunk *jsonx.Object) []model.Usage {
	return readUsage(chunk.Object("_meta").Object("usage"))
}

// qwenQuestions returns the questions that a request for permission stands for, if it does.
func qwenQuestions(params *jsonx.Object) (questions []codec.Question) {
	given := params.Object("toolCall").Object("_meta").Objects("qwenQuestions")
	if given == nil {
		given = params.Object("_meta").Objects("qwenQuestions")
	}
	for i, q := range given {
		questions = append(questions, codec.Question{
			ID: "question_" + strconv.Itoa(i), Header: q.String("header"), Text: q.String("question"),
			Options: q.Objects("options"), Open: true, Multiple: q.Bool("multiSelect"),
		})
	}
	return questions
}

// qwenReply picks the option that submits, and gives the answers beside it by their questions' numbers.
func qwenReply(q *question, answer model.Answer) []byte {
	granted := answer.Verdict == model.Granted
	i := slices.IndexFunc(q.options, func(o model.Option) bool { return o.Allow == granted && !o.Always })
	if i < 0 {
		return q.cancelled()
	}
	b := selected(q.options[i].ID, nil)
	if granted {
		answers := map[string]string{}
		for n, chosen := range codec.Answers(q.form, answer.Value) {
			if len(chosen) > 0 {
				answers[strconv.Itoa(n)] = strings.Join(chosen, ", ")
			}
		}
		b = b.Raw("answers", jsonx.Marshal(answers))
	}
	return b.Close()
}
