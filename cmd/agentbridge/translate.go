package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"agentbridge"
	"agentbridge/internal/cli/terminal"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/model"
)

type newEncoder = func(report func(model.Report)) codec.Encoder

func newTranslate() *cobra.Command {
	readers, writers := map[string]codec.Codec{}, map[string]newEncoder{}
	for _, c := range agentbridge.Codecs() {
		if c.Read != nil {
			readers[c.Kind] = c
		}
		maps.Copy(writers, c.Writers)
	}
	sources, targets := slices.Sorted(maps.Keys(readers)), slices.Sorted(maps.Keys(writers))
	cmd := &cobra.Command{
		Use:   "translate --from KIND --to KIND [FILE]",
		Short: "Translate one recorded reply stream",
		Long: `Translate one recorded reply stream, from FILE or standard input, to standard output.
Each repair and loss is reported on standard error. The exit status is 1 if the
run failed or was cut off, and with --strict also if anything was reported.`,
		Example: `  agentbridge translate --from agui --to aisdk reply.sse
  agentbridge translate --from a2a --to agui --strict < reply.sse`,
		Args: cobra.MaximumNArgs(1),
	}
	from := cmd.Flags().String("from", "", "the stream's `KIND`: "+strings.Join(sources, ", "))
	to := cmd.Flags().String("to", "", "the `KIND` to write: "+strings.Join(targets, ", "))
	offer(cmd.Flags(), "from", sources)
	offer(cmd.Flags(), "to", targets)
	strict := cmd.Flags().Bool("strict", false, "fail on any repair or loss")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := errors.Join(choose("--from", *from, sources), choose("--to", *to, targets)); err != nil {
			return err
		}
		in := cmd.InOrStdin()
		if len(args) == 1 && args[0] != "-" {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer func() { _ = file.Close() }()
			in = file
		}
		reports, err := translate(readers[*from], writers[*to], in, cmd.OutOrStdout(), cmd.ErrOrStderr())
		if err == nil && *strict && reports > 0 {
			return fmt.Errorf("--strict: repairs and losses: %d", reports)
		}
		return err
	}
	return cmd
}

func choose(flag, value string, known []string) error {
	switch {
	case value == "":
		return fmt.Errorf("%s is required: one of %s", flag, strings.Join(known, ", "))
	case !slices.Contains(known, value):
		return fmt.Errorf("%s: unknown kind %q%s", flag, value, config.Suggest(value, known))
	}
	return nil
}

func translate(from codec.Codec, to newEncoder, in io.Reader, stdout, stderr io.Writer) (reports int, err error) {
	report := func(report model.Report) {
		reports++
		_, _ = fmt.Fprintln(stderr, terminal.Line(report.String()))
	}
	encoder := to(report)
	text := transform.NewReader(in, unicode.BOMOverride(transform.Nop))
	var frames []byte
	empty := true
	reply := func(yield func(model.ChatEvent, error) bool) {
		for event, err := range from.Read(text, int(config.Default().Limits.EventSize)) {
			if empty = false; !yield(event, err) {
				return
			}
		}
	}
	codec.Normalize(from.Kind, reply, func(event model.ChatEvent) {
		if e, ok := event.(model.Report); ok {
			report(e)
			return
		}
		if frames = encoder.Encode(frames[:0], event); err == nil && len(frames) > 0 {
			_, err = stdout.Write(frames)
		}
		if end, ok := event.(model.End); ok && end.Err != nil && err == nil {
			err = fmt.Errorf("the recorded run failed: %w", end.Err)
		}
	})
	if empty {
		err = fmt.Errorf("the input has no event of the kind %s; it must be a reply as the agent sent it, such as record writes", from.Kind)
	}
	return reports, err
}
