package httpapi

import (
	_ "embed"
	"encoding/json"
	"sync"

	"github.com/valyala/fasthttp"
)

//go:embed openapi.json
var openAPI []byte

// describe serves this package's OpenAPI description, with the fragments merged in.
func describe(fragments [][]byte) fasthttp.RequestHandler {
	whole := sync.OnceValues(func() (merged map[string]any, err error) {
		merged = map[string]any{}
		for _, text := range append([][]byte{openAPI}, fragments...) {
			var fragment map[string]any
			if err := json.Unmarshal(text, &fragment); err != nil {
				return nil, err
			}
			merge(merged, fragment)
		}
		widenIntegers(merged)
		return merged, nil
	})
	return func(ctx *fasthttp.RequestCtx) {
		if description, err := whole(); err != nil {
			WriteError(ctx, fasthttp.StatusInternalServerError, err.Error())
		} else {
			WriteJSON(ctx, fasthttp.StatusOK, description)
		}
	}
}

func merge(into, from map[string]any) {
	for name, value := range from {
		have, _ := into[name].(map[string]any)
		if more, _ := value.(map[string]any); have != nil && more != nil {
			merge(have, more)
		} else {
			into[name] = value
		}
	}
}

// widenIntegers marks every integer as 64 bits wide. Generators for C# and Java would
// otherwise choose 32, which a count, a checksum or a month in milliseconds overflows.
func widenIntegers(part any) {
	switch part := part.(type) {
	case map[string]any:
		if part["type"] == "integer" {
			part["format"] = "int64"
		}
		for _, inner := range part {
			widenIntegers(inner)
		}
	case []any:
		for _, inner := range part {
			widenIntegers(inner)
		}
	}
}
