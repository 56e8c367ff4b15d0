package gemini

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"sync"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"google.golang.org/genai"

	"agentbridge/internal/agents/llm"
	"agentbridge/model"
)

const (
	projectVariable = "GOOGLE_CLOUD_PROJECT"
	globalURL       = "https://aiplatform.googleapis.com"
)

// Vertex returns the provider for Gemini on Vertex AI. With a project it signs in with
// Google's default credentials, and otherwise with a key, as in express mode.
func Vertex() llm.Provider {
	v := &vertex{project: os.Getenv(projectVariable), location: cmp.Or(os.Getenv("GOOGLE_CLOUD_LOCATION"), os.Getenv("GOOGLE_CLOUD_REGION"), "global")}
	p := llm.Provider{
		Kind: "vertex", URL: v.url(), URLVariable: "GOOGLE_VERTEX_BASE_URL", KeyVariables: []string{"GOOGLE_API_KEY"}, Keyless: true,
		Takes: takes, TakesOwn: true, Stream: v.stream,
	}
	if v.project != "" {
		p.Credentials = "Google's default credentials"
	}
	return p
}

type vertex struct {
	project, location string

	mu          sync.Mutex
	credentials *auth.Credentials
}

func (v *vertex) url() string {
	switch {
	case v.project == "" || v.location == "global":
		return globalURL
	case v.location == "us" || v.location == "eu":
		return "https://aiplatform." + v.location + ".rep.googleapis.com"
	default:
		return "https://" + v.location + "-aiplatform.googleapis.com"
	}
}

func (v *vertex) stream(ctx context.Context, req llm.Request, emit func(model.ChatEvent)) (model.Usage, error) {
	config := clientConfig(req)
	config.Backend = genai.BackendVertexAI
	switch {
	case v.project != "":
		header, err := v.signIn(ctx)
		if err != nil {
			// The error may quote the credentials, or the answer of the server that issues tokens.
			detail := "Google's default credentials are missing or were refused; set GOOGLE_APPLICATION_CREDENTIALS, or run gcloud auth application-default login"
			return model.Usage{}, &model.Error{Kind: model.AgentFailed, Phase: model.PhaseConnect, Detail: detail}
		}
		config.Project, config.Location, config.HTTPOptions.Headers = v.project, v.location, header
	case req.Key == "" && req.URL == globalURL:
		return model.Usage{}, &model.Error{Kind: model.AgentFailed, Phase: model.PhaseConnect, Detail: "it has no project and no API key; set " + projectVariable + " or GOOGLE_API_KEY"}
	default:
		config.APIKey = cmp.Or(req.Key, "none") // or the SDK would take one from the environment
	}
	return stream(ctx, config, req, emit)
}

// signIn returns the headers of a request. The credentials keep a token until it expires.
func (v *vertex) signIn(ctx context.Context) (http.Header, error) {
	found, err := v.findCredentials()
	if err != nil {
		return nil, err
	}
	token, err := found.Token(ctx)
	if err != nil {
		return nil, err
	}
	header := http.Header{"Authorization": {"Bearer " + token.Value}}
	quota, err := found.QuotaProjectID(ctx)
	if quota != "" {
		header.Set("X-Goog-User-Project", quota)
	}
	return header, err
}

func (v *vertex) findCredentials() (found *auth.Credentials, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.credentials == nil {
		v.credentials, err = credentials.DetectDefault(&credentials.DetectOptions{Scopes: []string{"https://www.googleapis.com/auth/cloud-platform"}})
	}
	return v.credentials, err
}
