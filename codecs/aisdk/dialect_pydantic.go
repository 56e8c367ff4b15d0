package aisdk

import "agentbridge/internal/wire/jsonx"

// pydanticDialect is Pydantic AI's adapter. It keeps to the protocol, and refuses any member
// that the protocol lacks; see postInAnyForm. It is recognised only so that it can be named.
const pydanticDialect = "pydantic-ai"

func isPydantic(messageMetadata []byte) bool {
	return jsonx.Parse(messageMetadata).Peek("pydantic_ai") != nil
}
