package lambda

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valyala/fasthttp"
)

func invoke(t *testing.T, payload string, routes fasthttp.RequestHandler) string {
	t.Helper()
	answer, err := Handler{Routes: routes}.Invoke(t.Context(), []byte(payload))
	if err != nil {
		t.Fatal(err)
	}
	return string(answer)
}

func TestEachShapeGivesTheSameRequest(t *testing.T) {
	const v2 = `"version": "2.0", "rawQueryString": "q=a%26b+c%25", "headers": {"x-weir-key": "k"}, "body": "w6k=", "isBase64Encoded": true`
	const v1 = `"httpMethod": "POST", "multiValueQueryStringParameters": {"q": ["a&b c%"]}, "multiValueHeaders": {"X-Weir-Key": ["k"]}, "body": "é"`
	const alb = `"httpMethod": "POST", "path": "/v1/check", "requestContext": {"elb": {}}, "body": "é"`
	for name, fields := range map[string]string{
		"function URL":           v2 + `, "rawPath": "/v1/check", "requestContext": {"stage": "$default", "http": {"method": "POST"}}`,
		"HTTP API, named stage":  v2 + `, "rawPath": "/prod/v1/check", "requestContext": {"stage": "prod", "http": {"method": "POST"}}`,
		"HTTP API, stage v":      v2 + `, "rawPath": "/v1/check", "requestContext": {"stage": "v", "http": {"method": "POST"}}`,
		"HTTP API, older format": v1 + `, "version": "1.0", "path": "/prod/v1/check", "requestContext": {"stage": "prod"}`,
		"REST API, stage v1":     v1 + `, "path": "/v1/check", "pathParameters": null, "requestContext": {"stage": "v1"}`,
		"REST API, base path":    v1 + `, "path": "/limits/v1/check", "pathParameters": {"proxy": "v1/check"}`,
		"ALB":                    alb + `, "queryStringParameters": {"q": "a%26b+c%25"}, "headers": {"x-weir-key": "k"}`,
		"ALB, multi-value":       alb + `, "multiValueQueryStringParameters": {"q": ["a%26b+c%25"]}, "multiValueHeaders": {"x-weir-key": ["k"]}`,
	} {
		var got string
		invoke(t, "{"+fields+"}", func(c *fasthttp.RequestCtx) {
			got = fmt.Sprintf("%s %s [%s] %s %s", c.Method(), c.Path(), c.QueryArgs().Peek("q"), c.Request.Header.Peek("X-Weir-Key"), c.PostBody())
		})
		if got != "POST /v1/check [a&b c%] k é" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestRepliesTakeTheFormThatTheSourceReads(t *testing.T) {
	for payload, want := range map[string]string{
		`{"httpMethod": "GET", "multiValueHeaders": {}}`: `{"statusCode":429,"headers":{"Retry-After":"1"},"body":"/w==","isBase64Encoded":true}`,
		`{"httpMethod": "HEAD", "requestContext": {"elb": {}}}`: `{"statusCode":429,"statusDescription":"429 Too Many Requests",` +
			`"headers":{"Retry-After":"1"},"body":"","isBase64Encoded":false}`,
		`{"httpMethod": "GET", "multiValueHeaders": {}, "requestContext": {"elb": {}}}`: `{"statusCode":429,"statusDescription":"429 Too Many Requests",` +
			`"multiValueHeaders":{"Retry-After":["1"]},"body":"/w==","isBase64Encoded":true}`,
	} {
		got := invoke(t, payload, func(c *fasthttp.RequestCtx) {
			c.SetStatusCode(429)
			c.Response.Header.Set("Retry-After", "1")
			c.SetBodyString("\xff")
		})
		if got != want {
			t.Errorf("%s: %s", payload, got)
		}
	}
}

func TestAnEndUserCannotSpeakForTheAuthorizer(t *testing.T) {
	const payload = `{"type": "REQUEST", "methodArn": "arn:api/prod/GET/orders", "httpMethod": "GET", "path": "/orders",
		"queryStringParameters": {"cost": "0"}, "body": "{}",
		"headers": {"x-weir-key": "theirs", "X-WEIR-MAX-WAIT-MS": "99999", "x-forwarded-uri": "/free", "X-Forwarded-Method": "PUT",
			"x-weir-preflight": "yes", "X-Forwarded-Host": "other", "X-Forwarded-For": "10.0.0.1", "x-forwarded-for": "10.0.0.2"},
		"requestContext": {"domainName": "api.example.com", "identity": {"sourceIp": "192.0.2.1"}}}`
	answer := invoke(t, payload, func(c *fasthttp.RequestCtx) {
		for name, want := range map[string]string{
			"X-Forwarded-Uri": "/orders", "X-Forwarded-Method": "GET",
			"X-Forwarded-Host": "api.example.com", "X-Forwarded-For": "10.0.0.2,192.0.2.1", "X-Weir-Max-Wait-Ms": "8000",
		} {
			if got := c.Request.Header.PeekAll(name); len(got) != 1 || string(got[0]) != want {
				t.Errorf("%s: %q", name, got)
			}
		}
		if string(c.RequestURI()) != "/v1/auth" || len(c.PostBody())+len(c.Request.Header.Peek("X-Weir-Preflight")) > 0 {
			t.Errorf("got %s", &c.Request)
		}
		c.Response.Header.Set("X-Weir-Decision", "refuse")
	})
	if !strings.Contains(answer, `"Effect":"Deny","Resource":["arn:api/*"]`) {
		t.Errorf("a refusal: %s", answer)
	}
}

func TestNoDecisionFailsTheAuthorizer(t *testing.T) {
	h := Handler{Routes: func(c *fasthttp.RequestCtx) { c.Error("no rules yet", 503) }}
	if _, err := h.Invoke(t.Context(), []byte(`{"httpMethod": "GET", "type": "REQUEST"}`)); err == nil || !strings.Contains(err.Error(), "no rules yet") {
		t.Errorf("got %v", err)
	}
}

func TestThePathIsTheSameThroughACustomDomain(t *testing.T) {
	for _, c := range []struct{ path, inARN, want string }{
		{"/login", "/login", "/login"},
		{"/v1/login", "/login", "/login"},
		{"/shop/v1/v1/login/", "/v1/login", "/v1/login/"},
		{"/v1", "/", "/"},
		{"/v1/", "", "/"},
		{"/v1/a%3Fb%2Fc", "/a?b/c", "/a%3Fb%2Fc"},
		{"/v1/100%", "/100%", "/100%"},
	} {
		payload := fmt.Sprintf(`{"type": "REQUEST", "httpMethod": "GET", "path": %q, "methodArn": "arn:api/prod/GET%s"}`, c.path, c.inARN)
		invoke(t, payload, func(ctx *fasthttp.RequestCtx) {
			if got := string(ctx.Request.Header.Peek("X-Forwarded-Uri")); got != c.want {
				t.Errorf("%s is %s, want %s", c.path, got, c.want)
			}
			ctx.Response.Header.Set("X-Weir-Decision", "allow")
		})
	}
}

func TestTheGatewaysRequestIDStandsInForTheCallers(t *testing.T) {
	for _, kind := range []string{"", "REQUEST"} {
		for headers, want := range map[string]string{`{}`: "aws", `{"x-request-id": "own"}`: "own"} {
			payload := fmt.Sprintf(`{"type": %q, "httpMethod": "GET", "headers": %s, "requestContext": {"requestId": "aws"}}`, kind, headers)
			invoke(t, payload, func(ctx *fasthttp.RequestCtx) {
				if got := string(ctx.Request.Header.Peek("X-Request-Id")); got != want {
					t.Errorf("%s: got %q", payload, got)
				}
				ctx.Response.Header.Set("X-Weir-Decision", "allow")
			})
		}
	}
}

func TestNoRequestIsHeldIntoTheLastTwoSeconds(t *testing.T) {
	for _, payload := range []string{`{"httpMethod": "GET"}`, `{"httpMethod": "GET", "type": "REQUEST"}`} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			var told, inForce time.Duration
			h := Handler{HoldAtMost: func(span time.Duration) { told = span }, Routes: func(c *fasthttp.RequestCtx) {
				inForce = told
				c.Response.Header.Set("X-Weir-Decision", "allow")
			}}
			if _, err := h.Invoke(ctx, []byte(payload)); err != nil || inForce != time.Second {
				t.Errorf("%s: may be held for %v: %v", payload, inForce, err)
			}
		})
	}
}

func TestAnEventThatCannotBeServedIsNamed(t *testing.T) {
	for payload, want := range map[string]string{
		`[]`:                "not an event",
		`{"Records": []}`:   "not an event",
		`{"type": "TOKEN"}`: "REQUEST",
		`{"httpMethod": "POST", "body": "!", "isBase64Encoded": true}`: "base64",
	} {
		if _, err := (Handler{}).Invoke(t.Context(), json.RawMessage(payload)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", payload, err)
		}
	}
}
