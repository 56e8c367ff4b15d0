package config

import (
	"encoding/base64"
	"errors"
	"strings"
)

// Recipient is a webhook.
type Recipient struct {
	// URL is where notices are posted.
	URL URL `yaml:"url"`
	// Secret signs them, as Standard Webhooks specifies: whsec_ and then a key in base64.
	Secret WebhookSecret `yaml:"secret"`
}

func (r Recipient) check() error {
	if r.URL == "" || r.Secret == "" {
		return errors.New("needs a url and a secret")
	}
	return nil
}

// WebhookSecret is a key in the form of Standard Webhooks.
type WebhookSecret string

// Key returns the key, or nothing if it is not base64. A copied secret may have gained spaces, or lost its padding.
func (s WebhookSecret) Key() []byte {
	text := strings.TrimPrefix(strings.TrimSpace(string(s)), "whsec_")
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return nil
	}
	return key
}

func (s WebhookSecret) check() error {
	if len(s.Key()) == 0 {
		return errors.New(`must be whsec_ and then a key in base64; make one with: echo "whsec_$(openssl rand -base64 32)"`)
	}
	return nil
}
