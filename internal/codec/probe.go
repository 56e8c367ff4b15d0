package codec

import (
	"cmp"
	"context"
	"net"
	"net/http"

	"agentbridge/model"
)

// ProbeHTTP finds out whether anything listens at a URL. It only connects, since any request might start work.
func ProbeHTTP(ctx context.Context, address string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, nil)
	if err != nil {
		return Unreached(err)
	}
	if proxy, err := sharedTransport.Proxy(req); err != nil || proxy != nil {
		return err // a proxy that takes the connection says nothing of the agent
	}
	conn, err := sharedTransport.DialContext(ctx, "tcp", net.JoinHostPort(req.URL.Hostname(), cmp.Or(req.URL.Port(), req.URL.Scheme)))
	if err != nil {
		return model.Errorf(model.Unreachable, "cannot connect: %v", err)
	}
	return conn.Close()
}
