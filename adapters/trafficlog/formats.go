package trafficlog

import (
	"regexp"
	"time"
)

// format is what one program's log calls things. Columns are listed with spaces between them, and the first
// that a line fills is taken. Whatever a format leaves out is looked for under its usual names.
type format struct {
	name string

	// A log of plain text has a layout. It continues that of the format that it extends.
	layout, extends string
	// A log that names its columns is told by them. Both are conditions, and a line that meets "unless" is no request.
	is, unless string
	// Lines of this format are no requests. The advice is for a log that has nothing else.
	advice string
	// Why its lines may have no address.
	noAddress string

	time         string
	timedAtEnd   bool // so the request arrived one latency earlier
	status       string
	latency      string // a+b is a sum
	unit         time.Duration
	attributes   map[string]string
	escaped      bool // its values are percent-encoded once more than they were sent
	onlyRequests bool // the program writes nothing but requests to it

	chargesPreflights bool     // as Weir does behind this proxy
	noPreflight       []string // conditions, any of which shows that an OPTIONS request is charged
}

func (f *format) fromAzure() bool { return f.time == azureTime || f.name == apimLog }

const (
	apimLog      = "API Management gateway log"
	accessLog    = "access log"
	commonLayout = `{user...} [{time}] "{request}" {status} ? {bytes} "{referer}" "{user_agent}" "{forwarded_for}"`
	envoyStart   = `[{time}] "{request}" {status} {response_flags} `
	envoyEnd     = ` {bytes_received} {bytes} {duration_ms} * "{forwarded_for}" ? "{user_agent}" "{request_id}" "{host}" "{upstream_host}"`
	caddyAdvice  = "Caddy logs requests only for a site that has the log directive"
	azureTime    = "TimeGenerated timeStamp time"
)

var (
	textAttributes  = map[string]string{"host": "host path"}
	envoyAttributes = map[string]string{
		"client": "downstream_remote_address forwarded_for x-forwarded-for", "forwarded_for": "x-forwarded-for",
		"host": "authority", "path": "x-envoy-origin-path", "user_agent": "user-agent",
	}
	w3cAttributes = map[string]string{
		"client": "c-ip", "forwarded_for": "x-forwarded-for", "user": "cs-username", "method": "cs-method", "host": "x-host-header cs-host",
		"path": "cs-uri-stem", "referer": "cs(Referer)", "user_agent": "cs(User-Agent)",
	}
	// The original host and path are those before a rewrite.
	applicationGatewayAttributes = map[string]string{
		"client": "clientIP", "method": "httpMethod", "host": "originalHost host", "path": "originalRequestUriWithArgs requestUri",
		"user_agent": "userAgent",
	}
)

// formats are tried in order: behind a prefix, a line of Envoy would also pass for an access log.
// Unless a format says otherwise, its "client" is also the "ip".
var formats = []*format{
	{
		name: "Envoy log", layout: envoyStart + envoyEnd, unless: "request=-", attributes: envoyAttributes, chargesPreflights: true,
		noAddress: "Envoy logs one only with use_remote_address: true, or behind a proxy that sends X-Forwarded-For",
	},
	{
		name: "Istio log", layout: envoyStart + `... "*"` + envoyEnd + ` {upstream_cluster} * * {downstream_remote_address}`,
		unless: "request=-", attributes: envoyAttributes, chargesPreflights: true,
	},
	// Apache logs a request's start, but only nginx adds a latency to this layout.
	{name: accessLog, layout: `{vhost} {client} - ` + commonLayout, timedAtEnd: true, attributes: map[string]string{"host": "vhost"}},
	{name: accessLog, layout: `{client} * ` + commonLayout, timedAtEnd: true, attributes: textAttributes},
	{
		name: "ingress-nginx log", extends: accessLog, layout: `{request_length} {request_time} [{upstream}]`,
		timedAtEnd: true, attributes: textAttributes,
	},
	{name: "Traefik log", extends: accessLog, layout: `* "{router}" "{server}" {duration_ms}ms`, attributes: textAttributes},
	{
		name:       "HAProxy log",
		layout:     `{client}:* [{time}] {frontend} {backend}/* */{duration_ms} {status} {bytes} * * {termination_state} ... "{request}`,
		unless:     "request=<BADREQ>", // mostly a health check that only connects
		attributes: textAttributes,
	},
	{
		name: "ALB log",
		layout: `* {time} {elb} {client}:* * {request_processing_time} {target_processing_time} {response_processing_time} {status} * * {bytes} ` +
			`"{request}" ? "{user_agent}" * * {target_group_arn} "*" "*" "*" * {request_creation_time}`,
		time:    "request_creation_time time",
		latency: "request_processing_time+target_processing_time+response_processing_time", unit: time.Second, attributes: textAttributes,
	},

	{
		name: "Caddy log", is: "logger=http.log.access", timedAtEnd: true, latency: "duration", unit: time.Second,
		attributes: map[string]string{
			"client": "request.client_ip request.remote_ip request.remote_addr", "forwarded_for": "request.headers.X-Forwarded-For", "user": "user_id",
			"method": "request.method", "host": "request.host", "path": "request.uri",
			"referer": "request.headers.Referer", "user_agent": "request.headers.User-Agent",
		},
		noPreflight: []string{
			// A filter may have taken the headers out, and then these two are missing as well.
			"request.headers.User-Agent|request.headers.Accept !request.headers.Origin|!request.headers.Access-Control-Request-Method",
			"request.headers.Cookie|request.headers.Authorization|request.headers.Upgrade|request.headers.X-Http-Method-Override",
		},
	},
	{is: "logger=http.log|logger=tls.cache.maintenance ts", advice: caddyAdvice},
	{is: "logger=admin msg=admin ts", advice: caddyAdvice}, // at every start
	{
		name: "Traefik log", is: "DownstreamStatus", time: "StartUTC StartLocal time", status: "DownstreamStatus", latency: "Duration", unit: time.Nanosecond,
		attributes: map[string]string{
			"client": "ClientHost ClientAddr", "user": "ClientUsername", "method": "RequestMethod", "host": "RequestHost", "path": "RequestPath",
			"user_agent": "request_User-Agent", "router": "RouterName",
		},
	},
	{is: "response_flags? method? !method", advice: "Envoy logged TCP connections there"},
	{name: "Envoy log", is: "response_flags? response_code", latency: "duration", unit: time.Millisecond, attributes: envoyAttributes, chargesPreflights: true},
	{
		name: "CloudFront log", is: "x-edge-location|x-edge-request-id|x-edge-result-type", timedAtEnd: true,
		status: "sc-status", latency: "time-taken", unit: time.Second, attributes: w3cAttributes, escaped: true, onlyRequests: true,
	},
	{
		name: "IIS log", is: "s-ip|s-port|s-sitename|sc-substatus|sc-win32-status cs-uri-stem?", timedAtEnd: true,
		status: "sc-status", latency: "time-taken", unit: time.Millisecond, attributes: w3cAttributes, onlyRequests: true,
	},
	{name: "W3C log", is: "cs-uri-stem", status: "sc-status", attributes: w3cAttributes, onlyRequests: true}, // programs differ on the unit of time-taken
	{
		// A request that one edge passes to another is logged twice. And clientIp is whatever X-Forwarded-For claimed.
		name: "Front Door log", is: "category=FrontDoorAccessLog|trackingReference category=FrontDoorAccessLog|httpMethod", unless: "isReceivedFromClient=false",
		time: azureTime, timedAtEnd: true, status: "httpStatusCode", latency: "timeTaken", unit: time.Second,
		attributes: map[string]string{
			"client": "socketIp clientIp", "forwarded_for": "clientIp", "method": "httpMethod", "host": "requestUri hostName", "path": "requestUri",
			"user_agent": "userAgent",
		},
	},
	{
		name: "Application Gateway v1 log", is: "instanceId=ApplicationGatewayRole httpMethod", time: azureTime, timedAtEnd: true,
		status: "httpStatus", latency: "timeTaken", unit: time.Millisecond, attributes: applicationGatewayAttributes,
	},
	{
		name: "Application Gateway log", is: "category=ApplicationGatewayAccess|operationName=ApplicationGatewayAccess|originalRequestUriWithArgs",
		unless: "clientIP=127.0.0.1", // the gateway's own security checks
		time:   azureTime, timedAtEnd: true, status: "httpStatus", latency: "timeTaken", unit: time.Second, attributes: applicationGatewayAttributes,
	},
	{
		is:     "category=FrontDoor|category=ApplicationGateway|operationName=ApplicationGateway",
		advice: "export the category FrontDoorAccessLog or ApplicationGatewayAccessLog",
	},
	{
		// These are the attributes that the weir-check fragment sends.
		name: apimLog, is: "ApimSubscriptionId?|CallerIpAddress?", status: "ResponseCode", onlyRequests: true,
		attributes: map[string]string{
			"client": "ApimSubscriptionId CallerIpAddress", "ip": "CallerIpAddress", "method": "Method", "host": "Url", "path": "Url", "api": "ApiId",
			"operation": "OperationId", "product": "ProductId", "subscription": "ApimSubscriptionId", "user": "UserId", "region": "Location",
		},
	},
}

// ownMessage matches the start of what a proxy says of itself in plain text.
var ownMessage = regexp.MustCompile(`\[(\w+:)?(?i:debug|info|notice|warn|warning|error|crit|critical|alert|emerg)\]|` + // nginx, Apache, HAProxy, Envoy
	`(\s|\[\d+m)(DBG|INF|WRN|ERR)\b|\blevel=\w|\t(debug|info|warn|error)\t|(^|\s)[IWE]\d{4} \d\d:|` + // Traefik, Istio, ingress-nginx
	`\b(Proxy \S+ (started|stopped)|Server \S+ is (UP|DOWN)|has no server available|SSL handshake failure|docker-entrypoint|Enable AccessLog for ELB)`)

// nearMisses say how to get a readable log from a program that wrote another.
var nearMisses = []struct {
	line   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`Connect from \S+ to |:\d+ \[\S+\] \S+ \S+/\S+ -?\d+/-?\d+/\+?\d+ `), "this is HAProxy's log of connections: set `mode http` and `option httplog`"},
	{regexp.MustCompile(`http\.log\.access\S*\s+handled request`), "this is Caddy's console format: set `format json` in the log directive"},
	{regexp.MustCompile(`^\d{4}-\d\d-\d\d\s\d\d:\d\d:\d\d\s.*\s(GET|POST)\s`), "if this is a log of IIS or CloudFront, put back the #Fields line above it"},
}

const whatIsRead = "Weir reads the default access logs of nginx, Apache, ingress-nginx, Envoy, Istio, HAProxy, Caddy, Traefik, IIS, ALB, CloudFront, " +
	"Front Door, Application Gateway and API Management. Give any other as JSON Lines, or as CSV with a header, with a time for each request."
