package frame

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func drain(next func() ([]byte, error)) (all []string, err error) {
	for {
		item, err := next()
		if errors.Is(err, io.EOF) {
			return all, nil
		}
		if err != nil {
			return all, err
		}
		all = append(all, string(item))
	}
}

func TestEvents(t *testing.T) {
	for name, tc := range map[string]struct {
		in   string
		want []string
	}{
		"plain":              {"data: a\n\ndata: b\n\n", []string{"a", "b"}},
		"CRLF and BOM":       {"\uFEFFdata: a\r\n\r\ndata: b\r\n\r\n", []string{"a", "b"}},
		"CR":                 {"data: a\r\rdata: b\r\r", []string{"a", "b"}},
		"other fields":       {": hi\n\nid: 1\nevent: x\nretry: 3\ndata:a\n\n", []string{"a"}},
		"two data lines":     {"data: a\n: ping\ndata:  b\n\n", []string{"a\n b"}},
		"empty data":         {"data:\n\ndata: a\n\n", []string{"a"}},
		"no last blank line": {"data: a\n\ndata: b", []string{"a", "b"}},
	} {
		for _, r := range []io.Reader{strings.NewReader(tc.in), iotest.OneByteReader(strings.NewReader(tc.in))} {
			if got, err := drain(NewEvents(r, 100).Next); err != nil || !slices.Equal(got, tc.want) {
				t.Errorf("%s: got %q, %v; want %q", name, got, err, tc.want)
			}
		}
	}
}

func TestBrokenStreamYieldsNoHalfEvent(t *testing.T) {
	r := io.MultiReader(strings.NewReader("data: a\n\ndata: hal"), iotest.ErrReader(io.ErrUnexpectedEOF))
	got, err := drain(NewEvents(r, 100).Next)
	if !slices.Equal(got, []string{"a"}) || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestLimit(t *testing.T) {
	if got, err := drain(NewLines(strings.NewReader("12345\r\n12345\r\n"), 5).Next); err != nil || len(got) != 2 {
		t.Errorf("lines at the limit: got %q, %v", got, err)
	}
	for _, in := range []string{"123456\n", strings.Repeat("x", 99)} {
		if _, err := drain(NewLines(strings.NewReader(in), 5).Next); !errors.Is(err, ErrTooLong) {
			t.Errorf("%q: got %v", in, err)
		}
	}
	if _, err := drain(NewEvents(strings.NewReader(strings.Repeat("data: abc\n", 9)), 20).Next); !errors.Is(err, ErrTooLong) {
		t.Errorf("an event of many lines: got %v", err)
	}
}

func FuzzLines(f *testing.F) {
	f.Add("a\r\nb\rc\n\n\r\r\nd")
	ending := regexp.MustCompile("\r\n|\r|\n")
	f.Fuzz(func(t *testing.T, in string) {
		want := ending.Split(in, -1)
		if want[len(want)-1] == "" {
			want = want[:len(want)-1]
		}
		if len(want) > 0 {
			want[0] = strings.TrimPrefix(want[0], "\uFEFF")
		}
		got, err := drain(NewLines(iotest.OneByteReader(strings.NewReader(in)), len(in)).Next)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	})
}

func FuzzEvents(f *testing.F) {
	f.Add("data: a\r\n\r\n: c\ndata:b\ndata\n\n")
	f.Fuzz(func(t *testing.T, in string) {
		whole, _ := drain(NewEvents(strings.NewReader(in), len(in)).Next)
		trickled, _ := drain(NewEvents(iotest.OneByteReader(strings.NewReader(in)), len(in)).Next)
		if !slices.Equal(whole, trickled) {
			t.Errorf("read whole: %q; byte by byte: %q", whole, trickled)
		}
	})
}
