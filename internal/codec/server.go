package codec

import "net/http"

// A Server is what the inbound half of a codec is mounted on.
type Server struct {
	Mux *http.ServeMux
}
