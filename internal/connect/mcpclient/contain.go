package mcpclient

import (
	"context"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/contain"
)

// Contained answers a request whose handler panics with an error. The SDK runs handlers on
// goroutines of its own, and recovers from nothing.
func Contained(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (result sdk.Result, err error) {
		err = contain.Call(func() (err error) {
			result, err = next(ctx, method, request)
			return err
		})
		return result, err
	}
}
