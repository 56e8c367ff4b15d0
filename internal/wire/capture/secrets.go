package capture

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"agentbridge/internal/wire/jsonx"
)

const (
	redacted = "[redacted]"
	// shortest is the length from which a value is taken out wherever it stands. Shorter ones are common words.
	shortest = 8
	// maxSecrets bounds what a thread remembers to take out. Beyond it, no frame is kept.
	maxSecrets = 1 << 20
)

// Secrets is what must not be in a frame.
type Secrets struct {
	// Headers names those of a request that are secret, beside the usual ones.
	Headers []string

	values []string
	// members are the app's properties, as "name":value.
	members []string
}

var plainWord = regexp.MustCompile(`^[A-Za-z][a-z]{0,13}$`)

// Add takes values, and their pieces, as in "Bearer TOKEN" or a list of cookies. The plain
// words of a longer value, such as a config in a variable, would blot out the protocol's own.
func (s *Secrets) Add(values ...string) {
	for _, value := range values {
		pieces := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" ;,=\"", r) })
		if len(pieces) > 2 {
			pieces = slices.DeleteFunc(pieces, plainWord.MatchString)
		}
		s.values = append(append(s.values, value), pieces...)
	}
}

// AddURL takes the password and the query of an address.
func (s *Secrets) AddURL(address *url.URL) {
	password, _ := address.User.Password()
	s.Add(password, address.RawQuery)
	for _, values := range address.Query() {
		s.Add(values...)
	}
}

func secretsOf(req *http.Request) (secrets Secrets) {
	secrets.addHeader(req.Header)
	secrets.AddURL(req.URL)
	return secrets
}

var secretHeader = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)auth|cookie|token|secret|password|signature|session|jwt|(api|access|subscription|x)-?key`)
})

func (s *Secrets) addHeader(header http.Header) {
	for name, values := range header {
		if secretHeader().MatchString(name) || slices.ContainsFunc(s.Headers, func(h string) bool { return strings.EqualFold(h, name) }) {
			s.Add(values...)
		}
	}
}

func (s *Secrets) addProperties(properties []byte) {
	var value any
	if json.Unmarshal(properties, &value) == nil {
		s.addProperty("", value)
	}
}

func (s *Secrets) addProperty(name string, value any) {
	switch v := value.(type) {
	case map[string]any:
		for name, member := range v {
			if !strings.HasPrefix(name, "a2ui") { // these are the protocol's, not the app's
				s.addProperty(name, member)
			}
		}
		return
	case []any:
		for _, item := range v {
			s.addProperty(name, item)
		}
		return
	case string:
		if len(v) >= shortest {
			s.values = append(s.values, v)
			return
		}
	}
	s.members = append(s.members, string(jsonx.Marshal(name))+":"+string(jsonx.Marshal(value)))
}

// A filter takes a thread's secrets out of its frames.
type filter struct {
	values, members map[string]bool
	replacer        *strings.Replacer
	size            int
	overflowed      bool
}

// add returns the number of bytes that the filter has grown by.
func (f *filter) add(secrets Secrets) (grown int) {
	if f.values == nil {
		f.values, f.members = map[string]bool{}, map[string]bool{}
	}
	put := func(set map[string]bool, text string) {
		if set[text] {
			return
		}
		if f.overflowed = f.overflowed || f.size+grown+len(text) > maxSecrets; !f.overflowed {
			set[text], f.replacer = true, nil
			grown += len(text) + overhead
		}
	}
	for _, value := range secrets.values {
		if len(value) < shortest {
			continue
		}
		// JSON may be written with or without escapes for HTML, and may lie in a string.
		plain := jsonx.Marshal(value)
		forHTML, _ := json.Marshal(value)
		nested := jsonx.Marshal(string(plain[1 : len(plain)-1]))
		put(f.values, value)
		for _, quoted := range [][]byte{plain, forHTML, nested} {
			put(f.values, string(quoted[1:len(quoted)-1]))
		}
	}
	for _, member := range secrets.members {
		put(f.members, member)
	}
	f.size += grown
	return grown
}

var (
	member     = regexp.MustCompile(`("(?:[^"\\]|\\.)*")\s*:\s*("(?:[^"\\]|\\.)*"|[-+.\w]+)`)
	secretName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)(authorization|cookie|password|secret|credentials?|api.?key|private.?key|(^"|access.?|refresh.?|id.?|auth.?|session.?)token)"$`)
	})
)

func (f *filter) apply(frame string) string {
	if f.replacer == nil {
		var pairs []string
		// The longest comes first, so that one secret within another leaves no rest.
		for _, value := range slices.SortedFunc(maps.Keys(f.values), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
			pairs = append(pairs, value, redacted)
		}
		f.replacer = strings.NewReplacer(pairs...)
	}
	return member.ReplaceAllStringFunc(f.replacer.Replace(frame), func(text string) string {
		parts := member.FindStringSubmatch(text)
		if name, value := parts[1], parts[2]; f.members[name+":"+value] || value[0] == '"' && secretName().MatchString(name) {
			return name + `:"` + redacted + `"`
		}
		return text
	})
}
