package ollama

import "testing"

func TestOllamaHost(t *testing.T) {
	for variable, want := range map[string]string{
		"":                     "http://127.0.0.1:11434",
		":8000":                "http://127.0.0.1:8000",
		"0.0.0.0":              "http://0.0.0.0:11434",
		`"box:1/ollama"`:       "http://box:1/ollama",
		"::1":                  "http://[::1]:11434",
		"[::1]:2":              "http://[::1]:2",
		"https://example.com/": "https://example.com/",
		"ollama.com":           "https://ollama.com",
	} {
		if got := address(variable); got != want {
			t.Errorf("%q stands for %s, not %s", variable, got, want)
		}
	}
}
