package config_test

import (
	"testing"

	"agentbridge/internal/config"
)

func TestAWebhookSecretAsItIsCopied(t *testing.T) {
	for secret, want := range map[config.WebhookSecret]string{
		"whsec_a2V5cw==": "keys", "a2V5cw==": "keys", " whsec_a2V5cw== \r\n": "keys", "whsec_a2V5cw": "keys", "whsec_a2V5\ncw==": "keys",
		"whsec_": "", `"whsec_a2V5cw=="`: "", "whsec_a2V5 is the key": "",
	} {
		if got := string(secret.Key()); got != want {
			t.Errorf("%q: got %q, want %q", secret, got, want)
		}
	}
}
