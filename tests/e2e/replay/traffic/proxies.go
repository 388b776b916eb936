package traffic

import (
	"fmt"
	"io"
	"maps"
	"strings"
	"time"
)

// Every request in the logs below goes to Host, gets Status, and takes Latency.
const (
	Host    = "shop.example"
	Status  = 201
	Latency = 2 * time.Second
)

const (
	agent      = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
	id         = "6f1c2a9e-3b7d-4c58-9e0a-5d4b8c7f1e23"
	commonTime = "02/Jan/2006:15:04:05 -0700"
	milliTime  = "2006-01-02T15:04:05.000Z"
	microTime  = "2006-01-02T15:04:05.000000Z"
	resource   = "/SUBSCRIPTIONS/00000000-0000-0000-0000-000000000000/RESOURCEGROUPS/SHOP/PROVIDERS/"

	frontDoorRecord = `{"time":"<end>","resourceId":"` + resource + `MICROSOFT.CDN/PROFILES/SHOP","category":"FrontDoorAccessLog",` +
		`"operationName":"Microsoft.Cdn/Profiles/AccessLog/Write","properties":{"trackingReference":"20260316T090000Z-` + id + `","httpMethod":"<method>",` +
		`"httpVersion":"2.0.0.0","requestUri":"https://shop.example:443<url>?page=2","sni":"shop.example","requestBytes":"410","responseBytes":"512",` +
		`"userAgent":"` + agent + `","clientIp":"192.0.2.200","clientPort":"50412","socketIp":"<client>","timeToFirstByte":"0.040","timeTaken":"2.000",` +
		`"requestProtocol":"HTTPS","securityProtocol":"TLS 1.3","rulesEngineMatchNames":[],"httpStatusCode":"201","httpStatusDetails":"201","pop":"AMS",` +
		`"cacheStatus":"CONFIG_NOCACHE","errorInfo":"NoError","hostName":"shop.example","originUrl":"https://app.example:443/v2<url>",` +
		`"originIp":"10.1.0.4:443","originName":"app.example:443","routingRuleName":"shop","clientCountry":"Netherlands"}}`
)

// Proxies are the default logs of proxies and clouds, at their full width. The fields follow each vendor's reference.
var Proxies = map[string]Format{
	"ingress-nginx": spelled("", commonTime, `<client> - - [<end>] "<method> <url>?page=2 HTTP/2.0" 201 512 "-" "`+agent+`" 410 2.000 [shop-app-80] [] 10.1.0.4:8080 512 1.998 201 `+id),
	"traefik":       spelled("", commonTime, `<client> - - [<start>] "<method> <url>?page=2 HTTP/1.1" 201 512 "-" "-" 17 "shop@docker" "http://10.1.0.4:80" 2000ms`),
	"traefik-json": spelled("", time.RFC3339Nano, `{"ClientAddr":"<peer>:50412","ClientHost":"<client>","ClientPort":"50412","ClientUsername":"-",`+
		`"DownstreamContentSize":512,"DownstreamStatus":201,"Duration":2000000000,"OriginContentSize":512,"OriginDuration":1998000000,"OriginStatus":200,`+
		`"Overhead":2000000,"RequestAddr":"shop.example","RequestContentSize":0,"RequestCount":17,"RequestHost":"shop.example","RequestMethod":"<method>",`+
		`"RequestPath":"<url>?page=2","RequestPort":"-","RequestProtocol":"HTTP/1.1","RequestScheme":"http","RetryAttempts":0,"RouterName":"shop@docker",`+
		`"ServiceAddr":"10.1.0.4:80","ServiceName":"shop@docker","ServiceURL":"http://10.1.0.4:80","StartLocal":"<start>","StartUTC":"<start>",`+
		`"entryPointName":"web","level":"info","msg":"","time":"<end>"}`),
	"haproxy": spelled("", "02/Jan/2006:15:04:05.000", `<client>:50412 [<start>] public~ app/app1 0/0/1/1990/2000 201 512 - - ---- 3/3/1/1/0 0/0 `+
		`{shop.example|`+agent+`} "<method> https://shop.example<url>?page=2 HTTP/2.0"`),
	"envoy": spelled("", milliTime, `[<start>] "<method> <url>?page=2 HTTP/1.1" 201 - 0 512 2000 1998 "192.0.2.200,<client>" "`+agent+`" "`+id+`" "shop.example" "10.1.0.4:8080"`),
	"istio": spelled("", milliTime, `[<start>] "<method> <url>?page=2 HTTP/1.1" 201 - via_upstream - "-" 0 512 2000 1998 "192.0.2.200" "`+agent+`" "`+id+`" `+
		`"shop.example" "10.1.0.4:8080" outbound|80||app.shop.svc.cluster.local 10.1.0.9:41200 10.1.0.9:8080 <peer>:50412 - default`),
	"envoy-json": spelled("", milliTime, `{":authority":"shop.example","bytes_received":0,"bytes_sent":512,"connection_termination_details":null,`+
		`"downstream_local_address":"10.1.0.9:10080","downstream_remote_address":"<peer>:50412","duration":2000,"method":"<method>","protocol":"HTTP/1.1",`+
		`"requested_server_name":null,"response_code":201,"response_code_details":"via_upstream","response_flags":"-","route_name":"httproute/shop/app/rule/0",`+
		`"start_time":"<start>","upstream_cluster":"httproute/shop/app/rule/0","upstream_host":"10.1.0.4:8080","upstream_local_address":"10.1.0.9:41200",`+
		`"upstream_transport_failure_reason":null,"user-agent":"`+agent+`","x-envoy-origin-path":"<url>?page=2","x-envoy-upstream-service-time":null,`+
		`"x-forwarded-for":"192.0.2.200","x-request-id":"`+id+`"}`),
	"caddy": spelled("", "", `{"level":"info","ts":<end>,"logger":"http.log.access.log0","msg":"handled request","request":{"remote_ip":"10.1.0.1",`+
		`"remote_port":"50412","client_ip":"<client>","proto":"HTTP/2.0","method":"<method>","host":"shop.example","uri":"<url>?page=2",`+
		`"headers":{"User-Agent":["`+agent+`"],"Accept":["*/*"],"Accept-Encoding":["gzip, br"]},"tls":{"resumed":false,"version":772,"cipher_suite":4865,`+
		`"proto":"h2","server_name":"shop.example"}},"bytes_read":0,"user_id":"","duration":2.0,"size":512,"status":201,`+
		`"resp_headers":{"Server":["Caddy"],"Content-Type":["text/html; charset=utf-8"]}}`),
	"alb": spelled("", microTime, `h2 <end> app/shop/0123456789abcdef <client>:50412 10.1.0.4:80 0.001 1.997 0.002 201 200 410 512 `+
		`"<method> https://shop.example:443<url>?page=2 HTTP/2.0" "`+agent+`" TLS_AES_128_GCM_SHA256 TLSv1.3 `+
		`arn:aws:elasticloadbalancing:eu-west-1:000000000000:targetgroup/shop/0123456789abcdef "Root=1-69b7c690-0123456789abcdef01234567" "shop.example" `+
		`"session-reused" 0 <start> "forward" "-" "-" "10.1.0.4:80" "200" "-" "-" TID_0123456789abcdef`),
	"cloudfront": spelled("#Version: 1.0\n#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent) "+
		"cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken x-forwarded-for ssl-protocol ssl-cipher "+
		"x-edge-response-result-type cs-protocol-version fle-status fle-encrypted-fields c-port time-to-first-byte x-edge-detailed-result-type sc-content-type "+
		"sc-content-len sc-range-start sc-range-end\n", "2006-01-02\t15:04:05", strings.ReplaceAll("<end> AMS1-C1 512 <client> <method> d0.cloudfront.example <url> 201 - "+
		strings.ReplaceAll(agent, " ", "%20")+" page=2 - Miss "+id+" shop.example https 410 2.000 - TLSv1.3 TLS_AES_128_GCM_SHA256 Miss HTTP/2.0 - - 50412 0.040 Miss "+
		"text/html 512 - -", " ", "\t")),
	"iis": spelled("#Software: Microsoft Internet Information Services 10.0\n#Version: 1.0\n#Date: 2026-03-16 09:00:00\n#Fields: date time s-ip cs-method cs-uri-stem "+
		"cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status time-taken\n", time.DateTime,
		"<end> 10.1.0.4 <method> <url> page=2 443 - <client> "+strings.ReplaceAll(agent, " ", "+")+" - 201 0 0 2000"),
	"front-door":         spelled("", apimTime, frontDoorRecord),
	"front-door-records": spelled("", apimTime, frontDoorRecord).within(`{"records": [`, "]}"),
	"application-gateway": spelled("", "2006-01-02T15:04:05-07:00", `{"timeStamp":"<end>","resourceId":"`+resource+`MICROSOFT.NETWORK/APPLICATIONGATEWAYS/SHOP",`+
		`"listenerName":"https","ruleName":"shop","backendPoolName":"app","backendSettingName":"app","operationName":"ApplicationGatewayAccess",`+
		`"category":"ApplicationGatewayAccessLog","properties":{"instanceId":"appgw_1","clientIP":"<client>","clientPort":50412,"httpMethod":"<method>",`+
		`"originalRequestUriWithArgs":"<url>?page=2","requestUri":"\/v2<url>","requestQuery":"page=2","userAgent":"`+agent+`","httpStatus":201,`+
		`"httpVersion":"HTTP\/1.1","receivedBytes":410,"sentBytes":512,"clientResponseTime":0,"timeTaken":2.000,"WAFEvaluationTime":"0.000","WAFMode":"Prevention",`+
		`"transactionId":"`+id+`","sslEnabled":"on","sslCipher":"TLS_AES_128_GCM_SHA256","sslProtocol":"TLSv1.3","serverRouted":"10.1.0.4:443",`+
		`"serverStatus":"200","serverResponseLatency":"1.998","originalHost":"shop.example","host":"app.example"}}`),
	"application-gateway-rows": spelled("", apimTime, `["<end>","ApplicationGatewayAccess","appgw_1","<client>",50412,"<method>","<url>?page=2","/v2<url>",`+
		`"`+agent+`",201,512,2.0,"shop.example","app.example","AGWAccessLogs"]`).within(`{"tables":[{"name":"PrimaryResult","columns":[{"name":"`+strings.ReplaceAll(
		"TimeGenerated OperationName InstanceId ClientIp ClientPort HttpMethod OriginalRequestUriWithArgs RequestUri UserAgent HttpStatus SentBytes TimeTaken OriginalHost Host Type",
		" ", `"},{"name":"`)+`"}],"rows":[`, "]}]}"),
}

func init() { maps.Copy(Formats, Proxies) }

// spelled fills in a line. Its times have that layout or, with none, are Unix seconds.
func spelled(header, layout, line string) Format {
	spell := func(t time.Time) string {
		if layout == "" {
			return fmt.Sprintf("%d.%06d", t.Unix(), t.Nanosecond()/1000)
		}
		return t.Format(layout)
	}
	pieces := strings.FieldsFunc(line+"\n", func(r rune) bool { return r == '<' || r == '>' })
	return Format{Header: header, Line: func(w io.Writer, r Request) {
		values := map[string]string{"start": spell(r.At), "end": spell(r.At.Add(Latency)), "client": r.Client, "peer": r.Client, "method": r.Method, "url": r.URL}
		if strings.Contains(r.Client, ":") {
			values["peer"] = "[" + r.Client + "]"
		}
		for _, piece := range pieces {
			if value, found := values[piece]; found {
				piece = value
			}
			_, _ = io.WriteString(w, piece)
		}
	}}
}

// within makes the lines the items of a JSON array.
func (f Format) within(header, footer string) Format {
	f.Header, f.Between, f.Footer = header, ",", footer
	return f
}
