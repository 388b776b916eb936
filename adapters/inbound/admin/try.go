package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/inbound/answer"
	"github.com/weir-limiter/weir/adapters/inbound/httpapi"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
)

// readTry reads a check, which may also list the keys of the descriptors that Envoy would send its attributes in.
func readTry(body []byte) (*limiter.Request, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &fields) != nil || fields["descriptors"] == nil {
		return httpapi.ReadCheck(body)
	}
	var lists [][]string
	if json.Unmarshal(fields["descriptors"], &lists) != nil || len(lists) > rules.MaxViews {
		return nil, fmt.Errorf(`descriptors must be up to %d lists of keys, such as [["team", "job"]], whose values go under "attributes"`, rules.MaxViews)
	}
	delete(fields, "descriptors")
	body, _ = json.Marshal(fields) // it was JSON a moment ago
	request, err := httpapi.ReadCheck(body)
	if err != nil {
		return nil, err
	}
	for _, keys := range lists {
		if len(keys) == 0 || len(keys) > rules.MaxDescriptorKeys {
			return nil, fmt.Errorf("a descriptor has %d keys, and must have 1 to %d", len(keys), rules.MaxDescriptorKeys)
		}
		d, _ := rules.DescriptorOf(keys, request.Attributes)
		request.AddDescriptor(d)
	}
	return request, nil
}

type matched struct {
	counter
	Action rules.Action `json:"action"`
	Mode   rules.Mode   `json:"mode"`
}

// try answers what a check would, and spends nothing.
func (a *api) try(ctx *fasthttp.RequestCtx) error {
	request, err := readTry(ctx.PostBody())
	if err != nil {
		return malformed("bad request: %w", err)
	}
	request.Peek = true
	a.latest()
	a.refreshBlocks()
	var d limiter.Decision
	a.Engine.Check(context.Background(), request, &d)
	list := []matched{}
	for i, m := range d.Matches.List {
		list = append(list, matched{counterOf(&d.Matches, i), m.Rule.Action, m.Rule.Mode})
	}
	return reply(ctx, map[string]any{"answer": json.RawMessage(answer.AppendWholeJSON(nil, &d)), "matched": list})
}
