package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"golang.org/x/text/encoding/unicode"

	"agentbridge/internal/config"
)

func TestTokenFiles(t *testing.T) {
	const clean = "alice one\nbob two\nbob three\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, text := range []string{clean, utf16, strings.ReplaceAll(clean, "\n", "\r"), "\uFEFFalice\tone\r\n\r\n# the team\r\n  bob   two # laptop\r\nbob three"} {
		tokens, err := parseTokens("f", []byte(text))
		for token, want := range map[string]string{"one": "alice", "two": "bob", "three": "bob", "on": "", "alice": "", "": ""} {
			if got := tokens.owner(token); got != want || err != nil {
				t.Errorf("%q: %q is %q's (%v), want %q", text, token, got, err, want)
			}
		}
	}
	for _, text := range []string{"\nSECRET", "a b\nBob Smith SECRET", "a SECRET\nb SECRET"} {
		if _, err := parseTokens("f", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), "f: line 2: ") || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzTokenFile(f *testing.F) {
	f.Add([]byte("\uFEFFalice one # x\r\n#\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if tokens, _ := parseTokens("f", data); tokens.owner("") != "" || tokens.names("") {
			t.Error("an empty word counts")
		}
	})
}

func TestACertificateIsRenewedWithNoRestart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "both.pem")
	write := func(host string) {
		public, private, _ := ed25519.GenerateKey(nil)
		template := &x509.Certificate{DNSNames: []string{host}}
		cert, _ := x509.CreateCertificate(rand.Reader, template, template, public, private)
		key, _ := x509.MarshalPKCS8PrivateKey(private)
		both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
		if err := os.WriteFile(path, both, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("old.example")
	settings, err := TLS(config.Config{TLSCert: config.Path(path), TLSKey: config.Path(path)}, zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	expect := func(host string) {
		t.Helper()
		if cert, err := settings.GetCertificate(nil); err != nil || cert.Leaf.DNSNames[0] != host {
			t.Errorf("not serving %s: %v", host, err)
		}
	}
	if err := os.Truncate(path, 10); err != nil {
		t.Fatal(err)
	}
	expect("old.example")
	write("renewed.example")
	expect("renewed.example")
}
