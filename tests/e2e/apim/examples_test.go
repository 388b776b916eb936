//go:build e2e

package apim

import (
	"encoding/json"
	"testing"
)

var asJSON = headers{"Content-Type": "application/json"}

func perJWTClaim(t *testing.T, g gateway) {
	g, _ = g.withRules(t, `rules: [{name: user, key: [user], rate: 1/h, burst: 1}, {name: tenant, key: [tenant], rate: 2/h, burst: 2}]`)
	as := func(claims string) call {
		return call{Policy: example(t, "per-jwt-claim"), Headers: headers{"Authorization": "Bearer " + claims}}
	}
	g.refuses(t, 401, call{Policy: example(t, "per-jwt-claim")})
	g.expect(t, 200, as(`{"sub": "ann", "tid": "acme"}`))
	g.refuses(t, 429, as(`{"sub": "ann", "tid": "acme"}`))
	g.expect(t, 200, as(`{"sub": "ben", "tid": "acme"}`))
	g.refuses(t, 429, as(`{"sub": "cat", "tid": "acme"}`))
	g.expect(t, 200, as(`{"sub": "cat"}`))
}

func frontDoor(t *testing.T, g gateway) {
	g, _ = g.withRules(t, onePerClient)
	from := func(door, peer, claimed string) call {
		return call{Policy: example(t, "front-door"), Headers: headers{
			"X-Azure-FDID": door, "X-Azure-SocketIP": peer, "X-Azure-ClientIP": claimed, "X-Forwarded-For": claimed,
		}}
	}
	g.expect(t, 200, from("our-front-door", "192.0.2.1", "10.0.0.1"))
	g.refuses(t, 429, from("our-front-door", "192.0.2.1", "10.0.0.2"))
	g.expect(t, 200, from("our-front-door", "192.0.2.2", "10.0.0.1"))
	g.refuses(t, 403, from("another", "192.0.2.3", ""))
}

func cachedReply(t *testing.T, g gateway) {
	g, _ = g.withRules(t, `rules: [{name: one, rate: 1/h, burst: 1}, {name: scrapers, match: {ip: 203.0.113.9}, action: block}]`)
	first := call{Policy: example(t, "cached-reply"), Subscription: "ann", Backend: backend{Headers: asJSON, Body: `{"price":7}`}}
	if got := g.expect(t, 200, first); got.Body != `{"price":7}` {
		t.Errorf("fresh: %+v", got)
	}
	if got := g.refuses(t, 200, first); got.Body != `{"price":7}` || got.Headers["x-weir-decision"] != "refuse" {
		t.Errorf("cached: %+v", got)
	}
	for status, changes := range map[int][]func(*call){
		429: {
			func(c *call) { c.Subscription = "ben" },
			func(c *call) { c.Headers = headers{"Authorization": "Bearer other"} },
			func(c *call) { c.Query = "?page=2" },
			func(c *call) { c.Method = "POST" },
		},
		403: {func(c *call) { c.IP = "203.0.113.9" }},
	} {
		for _, change := range changes {
			other := first
			change(&other)
			g.refuses(t, status, other)
		}
	}
}

func llmTokens(t *testing.T, g gateway) {
	g, weir := g.withRules(t, `rules: [{name: tokens, key: [client], rate: 1/day, burst: 10000, unit: tokens, refund_on: [4xx, 5xx]}]`)
	const prompt = `{"max_tokens":900,"messages":["Hello!"]}` // 10 tokens
	usage := func(total string) backend {
		return backend{Headers: asJSON, Body: `{"usage":{"total_tokens":` + total + `}}`}
	}
	stream := backend{Headers: headers{"Content-Type": "text/event-stream"}, Body: "data: [DONE]\n\n"}
	for name, test := range map[string]struct {
		body  string
		reply backend
		spent int64
	}{
		"less than the estimate": {prompt, usage("25"), 25},
		"more than the estimate": {prompt, usage("2000"), 2000},
		"no usage":               {prompt, backend{Headers: asJSON, Body: `{}`}, 910},
		"streamed":               {prompt, stream, 910},
		"several choices":        {`{"n":3,"max_tokens":100}`, stream, 306},
		"two maximums":           {`{"max_output_tokens":1,"max_tokens":900}`, stream, 910},
		"a negative maximum":     {`{"max_tokens":-5000}`, stream, 4101},
		"not JSON":               {`oops`, backend{Status: 400}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			c := call{Policy: example(t, "llm-tokens"), Method: "POST", Subscription: name, Body: test.body, Backend: test.reply}
			got := g.expect(t, max(200, test.reply.Status), c)
			if *got.Forwarded != test.body || got.Body != test.reply.Body || got.Buffered && test.reply.Body == stream.Body {
				t.Errorf("a body was consumed or held back: %+v", got)
			}
			client, _ := json.Marshal(name)
			limits := weir.Check(`{"peek": true, "attributes": {"client": ` + string(client) + `}}`).Limits
			if len(limits) != 1 || 10000-limits[0].Remaining != test.spent {
				t.Errorf("want %d spent, got %+v", test.spent, limits)
			}
		})
	}
	g.refuses(t, 429, call{Policy: example(t, "llm-tokens"), Body: `{"max_tokens":1e15}`})
}
