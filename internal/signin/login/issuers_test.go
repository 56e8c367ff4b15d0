package login

import (
	"net/http/httptest"
	"testing"

	"agentbridge/internal/config"
	"agentbridge/internal/testkit/authtest"
)

func (w *world) describeIssuer(metadata map[string]any) {
	w.issuer.Change(func(s *authtest.Settings) { s.Metadata = metadata })
}

func TestAnIssuerThatAdvertisesNoPKCEAndTakesNoResource(t *testing.T) {
	w := newWorld(t)
	w.describeIssuer(map[string]any{"code_challenge_methods_supported": nil})
	w.expect(w.login(w.process(nil)), "oauth.assume_pkce")

	a := w.process(&config.OAuth{AssumePKCE: true, ResourceParameter: "none"})
	w.expect(w.login(a), "<nil>")
	if w.asked.Has("resource") || w.asked.Get("code_challenge_method") != "S256" {
		t.Errorf("it asked for %v", w.asked)
	}
	w.banned.Store(w.expect(w.call(a), "Bearer ey"))
	w.expect(w.call(a), "Bearer ey") // the issuer refuses a refresh that names another resource

	w.describeIssuer(map[string]any{"code_challenge_methods_supported": []string{"plain"}})
	w.expect(w.login(a), "does not offer PKCE")
}

func TestAMetadataDocumentComesBeforeRegistration(t *testing.T) {
	const document = "https://bridge.example" + ClientDocumentPath
	w := newWorld(t)
	a := w.process(&config.OAuth{ClientMetadataURL: document})
	w.expect(w.login(a), "<nil>")
	w.expect(w.asked.Get("client_id"), "registered")
	w.describeIssuer(map[string]any{"client_id_metadata_document_supported": true})
	w.expect(w.login(a), "<nil>")
	w.expect(w.asked.Get("client_id"), document)
	w.expect(w.issuer.Calls("/realm/register"), "1")

	served := httptest.NewRecorder()
	ServeClientDocument(func() *config.Config { return &config.Config{PublicURL: "https://bridge.example/"} })(served, nil)
	w.expect(served.Body, `"client_id":"`+document+`"`)
}

func TestAStepUpKeepsTheEarlierScopes(t *testing.T) {
	w := newWorld(t)
	for _, scope := range []string{"read", "write", "admin"} {
		w.expect(w.login(w.process(nil), scope), "<nil>")
	}
	w.expect(w.asked.Get("scope"), "admin read write")
}
