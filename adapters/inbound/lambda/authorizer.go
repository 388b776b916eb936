package lambda

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/inbound/access"
)

// maxWait is the longest in a queue, since an HTTP API gives its authorizer 10 seconds.
const maxWait = 8 * time.Second

// apiGateway is the caller of an authorizer. It needs no credential, since IAM has let it in.
var apiGateway = &access.Caller{Name: "api-gateway", Roles: access.Checker}

// passedOn are the headers of a decision that API Gateway gets, and their names in $context.authorizer.
var passedOn = map[string]string{
	"retry-after": "retryAfter", "ratelimit": "rateLimit", "ratelimit-policy": "rateLimitPolicy", "x-weir-ticket": "ticket",
}

// authorize puts the end user's request to /v1/auth, as a proxy would. No decision is an error.
func (h Handler) authorize(e *event) ([]byte, error) {
	response := h.serve(e, forwardAuth(e), apiGateway)
	if len(response.Header.Peek("X-Weir-Decision")) == 0 {
		return nil, fmt.Errorf("no decision: %s", bytes.TrimSpace(response.Body()))
	}
	return json.Marshal(verdict(e, response))
}

func verdict(e *event, response *fasthttp.Response) any {
	allowed := string(response.Header.Peek("X-Weir-Decision")) == "allow"
	values := map[string]any{"body": string(response.Body())}
	for header, value := range response.Header.All() {
		if name, ok := passedOn[strings.ToLower(string(header))]; ok {
			values[name] = string(value)
		}
	}
	if e.RouteArn != "" {
		return events.APIGatewayV2CustomAuthorizerSimpleResponse{IsAuthorized: allowed, Context: values}
	}
	statement := events.IAMPolicyStatement{Action: []string{"execute-api:Invoke"}, Effect: "Deny", Resource: []string{wholeAPI(e.MethodArn)}}
	if allowed {
		statement.Effect = "Allow"
	}
	return events.APIGatewayCustomAuthorizerResponse{
		PrincipalID:    "weir",
		PolicyDocument: events.APIGatewayCustomAuthorizerPolicy{Version: "2012-10-17", Statement: []events.IAMPolicyStatement{statement}},
		Context:        values,
	}
}

func forwardAuth(e *event) *fasthttp.Request {
	request := new(fasthttp.Request)
	request.SetRequestURI("/v1/auth")
	header := &request.Header
	each(nil, e.Headers, header.Set) // of a repeated header, the value that API Gateway itself acts on
	if len(e.Cookies) > 0 {
		header.Set("Cookie", strings.Join(e.Cookies, "; "))
	}
	// These overwrite whatever the end user sent under the same names.
	header.Del("X-Weir-Preflight")
	header.Set("X-Weir-Max-Wait-Ms", strconv.FormatInt(maxWait.Milliseconds(), 10))
	header.Set("X-Forwarded-Method", e.method())
	header.Set("X-Forwarded-Host", cmp.Or(e.RequestContext.DomainName, string(header.Host())))
	header.Set("X-Forwarded-Uri", e.pathInAPI())
	header.Set("X-Forwarded-For", string(header.Peek("X-Forwarded-For"))+","+cmp.Or(e.sourceIP(), "unknown"))
	return request
}

// pathInAPI leaves out a custom domain's base path, which the event's path has and the method's ARN has not.
// It keeps the path's own spelling where it can, since the ARN may have been decoded.
func (e *event) pathInAPI() string {
	path, parts := e.path(), strings.SplitN(e.MethodArn, "/", 4) // the API, stage, method and path
	if len(parts) < 3 {
		return path
	}
	inAPI := "/" + strings.Join(parts[3:], "")
	same := func(a string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(inAPI, "/") }
	for i := range len(path) {
		if path[i] == '/' {
			if decoded, _ := url.PathUnescape(path[i:]); same(path[i:]) || decoded != "" && same(decoded) {
				return path[i:]
			}
		}
	}
	return inAPI
}

// wholeAPI drops the path from a method's ARN: a policy that names over 512 characters is an error.
func wholeAPI(methodArn string) string {
	api, _, _ := strings.Cut(methodArn, "/")
	return api + "/*"
}
