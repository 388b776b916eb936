package trafficlog

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/tests/e2e/replay/traffic"
)

var everything = Options{Attributes: []string{"client", "ip", "method", "path"}, Outcomes: true}

// outcomes spells each request as its row, its status and its latency.
func outcomes(log *Log) []string {
	all, i := rows(log), 0
	for r := range log.Requests() {
		all[i] += fmt.Sprint("|", r.Status, "|", time.Duration(r.Latency)*time.Microsecond)
		i++
	}
	return all
}

func wantOutcomes(t *testing.T, log *Log, want ...string) {
	t.Helper()
	if got := outcomes(log); !slices.Equal(got, want) || log.Skipped > 0 {
		t.Errorf("got  %q\nwant %q\nproblems: %v", got, want, log.Problems)
	}
}

func wantNotes(t *testing.T, log *Log, parts ...string) {
	t.Helper()
	if !slices.EqualFunc(log.Notes, parts, strings.Contains) {
		t.Errorf("got the notes %q, want %q", log.Notes, parts)
	}
}

// twoRequests are out of order, as a log that is written at each request's end has them.
func twoRequests(f traffic.Format) string {
	var log strings.Builder
	at := time.Date(2026, time.March, 15, 23, 59, 59, 0, time.UTC)
	f.Line(&log, traffic.Request{At: at, Client: "2001:db8::7", Method: "POST", URL: "/orders"})
	log.WriteString(f.Between)
	f.Line(&log, traffic.Request{At: at.Add(-time.Second), Client: "192.0.2.1", Method: "GET", URL: "/orders/1"})
	return f.Header + log.String() + f.Footer
}

var twoOutcomes = []string{
	"2026-03-15T23:59:58|192.0.2.1|192.0.2.1|GET|/orders/1|201|2s",
	"2026-03-15T23:59:59|2001:db8::7|2001:db8::7|POST|/orders|201|2s",
}

func TestEachProxysDefaultLogNeedsNoOption(t *testing.T) {
	for name, format := range traffic.Proxies {
		t.Run(name, func(t *testing.T) {
			text := twoRequests(format)
			for _, saved := range []string{text, gzipped("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))} {
				log := mustRead(t, everything, saved)
				wantOutcomes(t, log, twoOutcomes...)
				wantNotes(t, log)
				if vendor, _, _ := strings.Cut(name, "-"); !strings.Contains(strings.ToLower(log.Files[0].Format), vendor) {
					t.Errorf("read as %s", log.Files[0].Format)
				}
			}
			wantOutcomes(t, mustRead(t, everything, text+text), twoOutcomes[0], twoOutcomes[0], twoOutcomes[1], twoOutcomes[1])
			hasHost := !slices.Contains([]string{"ingress-nginx", "traefik", "iis"}, name)
			for r := range mustRead(t, Options{Attributes: []string{"host"}}, text).Requests() {
				if host := withoutPort(r.Values[0]); hasHost && host != traffic.Host || !hasHost && host != "" {
					t.Errorf("host %q", host)
				}
			}
		})
	}
}

func TestWhatCollectorsPutAroundALineIsPassedOver(t *testing.T) {
	wrappers := []func(string) string{func(line string) string {
		stored, _ := json.Marshal(map[string]string{"log": line, "stream": "stdout", "time": "2026-03-16T00:00:09Z"})
		return string(stored) + "\n"
	}}
	for _, prefix := range []string{
		"Mar  5 10:00:05 web proxy[12]: ", "<134>Mar 15 10:00:05 proxy[12]: ", "2026-03-16T00:00:09.1+00:00 web.example proxy: ",
		"<134>1 2026-03-16T00:00:09Z web.example proxy 12 - - ", "proxy-1  | ", "proxy-1  | 2026-03-16T00:00:09.123456789Z ",
		"2026-03-16T00:00:09.123456789Z ", "[pod/proxy-7d9/proxy] ", "2026-03-16T00:00:09.1Z stdout F ", "proxy-7d9 proxy ",
	} {
		wrappers = append(wrappers, func(line string) string { return prefix + line })
	}
	for _, name := range []string{"ingress-nginx", "traefik", "traefik-json", "haproxy", "envoy", "istio", "envoy-json", "caddy"} {
		for _, wrap := range wrappers {
			var text string
			for line := range strings.Lines(twoRequests(traffic.Proxies[name])) {
				text += wrap(line)
			}
			t.Run(name, func(t *testing.T) { wantOutcomes(t, mustRead(t, everything, text), twoOutcomes...) })
		}
	}
}

func TestAProxysOwnMessagesAreNoRequests(t *testing.T) {
	for name, messages := range map[string][]string{
		"caddy": {
			`{"level":"info","ts":1773619000.5,"msg":"using config from file"}`,
			`{"level":"error","ts":1773619001,"logger":"http.log.error","msg":"refused","request":{"client_ip":"192.0.2.1","method":"GET","uri":"/"},"status":502}`,
		},
		"traefik":             {`{"level":"info","time":"2026-03-15T10:00:00Z","message":"Starting provider"}`, "2026-03-15T10:00:00Z INF Starting provider"},
		"traefik-json":        {"\x1b[90m2026-03-15T10:00:00Z\x1b[0m \x1b[33mWRN\x1b[0m Slow", `time="2026-03-15T10:00:00Z" level=info msg="Loaded"`},
		"haproxy":             {"[NOTICE]   (1) : New worker (8) forked", "Server app/app1 is DOWN, reason: Layer4 timeout", `192.0.2.1:5 [15/Mar/2026:10:00:00.250] in in/<NOSRV> -1/-1/-1/-1/0 400 0 - - CR-- 1/1/0/0/0 0/0 "<BADREQ>"`},
		"envoy":               {"[2026-03-15 10:00:00.000][1][info][main] starting main dispatch loop"},
		"istio":               {"2026-03-15T10:00:00.0Z\tinfo\tready", `[2026-03-15T10:00:00.000Z] "- - -" 0 - - - "-" 9 9 5 - "-" "-" "-" "-" "10.1.0.5:5432" db 10.1.0.9:1 10.1.0.5:5432 10.1.0.9:2 - -`},
		"envoy-json":          {`{"start_time":"2026-03-15T10:00:00Z","method":null,"response_code":0,"response_flags":"-"}`},
		"ingress-nginx":       {"I0315 10:00:00.000000       7 main.go:1] \"Reloaded\"", `2026/03/15 10:00:00 [error] 7#7: *1 timed out, client: 192.0.2.1, request: "GET / HTTP/1.1"`},
		"application-gateway": {`{"time":"2026-03-15T10:00:00Z","category":"ApplicationGatewayAccessLog","properties":{"clientIP":"127.0.0.1"}}`},
		"front-door": {
			`{"time":"2026-03-15T10:00:00Z","category":"FrontDoorWebApplicationFirewallLog","properties":{"clientIP":"192.0.2.1","requestUri":"https://shop.example/","trackingReference":"r"}}`,
			`{"time":"2026-03-15T10:00:00Z","category":"FrontdoorAccessLog","properties":{"httpMethod":"GET","isReceivedFromClient":false}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			own := strings.Join(messages, "\n") + "\n"
			log := mustRead(t, everything, strings.Repeat(own, 300)+twoRequests(traffic.Proxies[name])+own)
			wantOutcomes(t, log, twoOutcomes...)
			wantNotes(t, log, fmt.Sprintf("left out %d lines that are no requests, such as the proxy's own messages, starting with line 1.", 301*len(messages)))
		})
	}
}

func TestRequestsThatWentWrongAreStillRequests(t *testing.T) {
	for line, want := range map[string]string{
		`192.0.2.1:5 [15/Mar/2026:10:00:00.250] in in/<NOSRV> -1/-1/-1/-1/+12 403 0 - - PR-- 1/1/0/0/0 0/0 "GET /a HTTP/1.1"`:   "00.25|192.0.2.1|192.0.2.1|GET|/a|403|12ms",
		`192.0.2.1:5 [15/Mar/2026:10:00:00.000] in app/a 0/0/0/-1/7 -1 0 - - CH-- 1/1/0/0/0 0/0 "GET /cut-at-the-line's-limit`:  "00|192.0.2.1|192.0.2.1|GET|/cut-at-the-line's-limit|-1|7ms",
		`[2026-03-15T10:00:00.000Z] "GET /a HTTP/2" 0 DC 0 0 30 - "-" "say "hi" \" "id" "shop.example" "-"`:                     "00|||GET|/a|-1|30ms",
		`http 2026-03-15T10:00:00.000000Z app/a/1 192.0.2.1:5 - -1 -1 -1 503 - 9 9 "GET http://shop.example:80/a HTTP/1.1" "-"`: "00|192.0.2.1|192.0.2.1|GET|/a|503|-1µs",
		`192.0.2.1 - - [15/Mar/2026:10:00:00 +0000] "GET /a,time,b HTTP/1.1" - - "-" "-" 3 "-" "-" 0ms`:                         "00|192.0.2.1|192.0.2.1|GET|/a,time,b|-1|0s",
		`192.0.2.1 - - [15/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 499 0 "-" "-" 9 0.003 [a] [] - - - - id`:                  "00|192.0.2.1|192.0.2.1|GET|/a|499|3ms",
	} {
		wantOutcomes(t, mustRead(t, everything, line), "2026-03-15T10:00:"+want)
	}
}

func TestTheFieldsOfAW3CLogMayChangeOnTheWay(t *testing.T) {
	log := mustRead(t, everything, `#Fields: date time s-ip cs-method cs-uri-stem c-ip sc-status time-taken
2026-03-15 10:00:00 10.1.0.4 GET /a%20b 192.0.2.1 200 15
#Fields: date time c-ip x-edge-location cs-uri-stem time-taken
2026-03-15	10:00:01	192.0.2.2	AMS1	/a%2520b	0.015
`)
	wantOutcomes(t, log, "2026-03-15T10:00:00|192.0.2.1|192.0.2.1|GET|/a%20b|200|15ms", "2026-03-15T10:00:01|192.0.2.2|192.0.2.2||/a%20b|-1|15ms")
	wantNotes(t, log, "mixes formats: IIS log, CloudFront log")
}

func TestTheAzureDiagnosticsTableMixesServicesAndUnits(t *testing.T) {
	log := mustRead(t, everything, `TimeGenerated [UTC],Category,OperationName,CallerIPAddress,instanceId_s,clientIp_s,clientIP_s,httpMethod_s,requestUri_s,httpStatusCode_s,httpStatus_d,timeTaken_s,timeTaken_d
"3/5/2026, 1:00:00.500 PM",FrontDoorAccessLog,,,,192.0.2.1,,GET,https://shop.example:443/a,200,,0.25,
"3/5/2026, 1:00:01.500 PM",ApplicationGatewayAccessLog,ApplicationGatewayAccess,,appgw_0,,192.0.2.2,GET,/b,,404,,0.25
"3/5/2026, 1:00:01.500 PM",ApplicationGatewayFirewallLog,ApplicationGatewayFirewall,,appgw_0,192.0.2.2,,,/b,,,,
"3/6/2026, 1:00:02.500 PM",ApplicationGatewayAccessLog,ApplicationGatewayAccess,,ApplicationGatewayRole_IN_0,,192.0.2.3,GET,/c,,500,,250
`)
	wantOutcomes(t, log, "2026-03-05T13:00:00.25|192.0.2.1|192.0.2.1|GET|/a|200|250ms", "2026-03-05T13:00:01.25|192.0.2.2|192.0.2.2|GET|/b|404|250ms",
		"2026-03-06T13:00:02.25|192.0.2.3|192.0.2.3|GET|/c|500|250ms")
	wantNotes(t, log, "mixes formats", "left out 1 line")
}

func TestAzuresEnvelopes(t *testing.T) {
	const record = `{"time":"2026-03-15T10:00:00Z","callerIpAddress":"192.0.2.1","properties":{"note":"a \"]}\\"}}`
	const table = `{"name":"PrimaryResult","columns":[{"name":"TimeGenerated","type":"datetime"},{"name":"CallerIpAddress"},{"name":"Url"}],"rows":[["2026-03-15T10:00:00Z","192.0.2.1",null]]}`
	client := Options{Attributes: []string{"client"}}
	for text, want := range map[string]int{
		"{\n\t\"records\": \n\t[\n\t\t" + record + "\n\t\t,\n\t\t" + record + "\n\t]\n}\n":                                      2,
		`[{"records":[` + record + `]},{"records":[]},{"records":[` + record + `]}]`:                                            2,
		`{"records":[` + strings.Repeat(record+",", 30_000) + record + `]}`:                                                     30_001, // one line, over 1 MiB
		`{"tables":[{"rows":[["192.0.2.1",1773568800]],"columns":[{"name":"client"},{"name":"TimeGenerated"}]},` + table + `]}`: 2,
		`{"tables":[` + table + `,` + table + `],"statistics":{"rows":1}}`:                                                      2,
	} {
		wantRows(t, mustRead(t, client, text), slices.Repeat([]string{"2026-03-15T10:00:00|192.0.2.1"}, want)...)
	}
	wantNotes(t, mustRead(t, client, `{"tables":[`+table+`],"error":{"code":"PartialError"}}`), "rows may be missing")
}

func TestALogThatCannotBeReadGetsAdvice(t *testing.T) {
	for text, want := range map[string]string{
		"Connect from 192.0.2.1:5 to 192.0.2.9:80 (in/HTTP)":                                      "option httplog",
		"192.0.2.1:5 [15/Mar/2026:10:00:00.000] in app/a 0/0/7 212 -- 0/0/0/0/0 0/0":              "option httplog",
		"2026/03/15 10:00:00.000\tINFO\thttp.log.access\thandled request\t{\"request\": {}}":      "format json",
		"2026-03-15 10:00:00 10.1.0.4 GET /a - 443 - 192.0.2.1 - - 200 0 0 15":                    "#Fields",
		"#Fields: date time c-ip\n2026-03-15 10:00:00":                                            "2 fields and the #Fields line has 3",
		`{"ts":1,"msg":"a"}` + "\n" + `{"ts":2,"logger":"tls.cache.maintenance","msg":"started"}`: "the log directive",
		`{"time":1,"category":"ApplicationGatewayFirewallLog"}`:                                   "ApplicationGatewayAccessLog",
		"2026/03/15 10:00:00 [error] 7#7: *1 timed out":                                           "give the access log",
		"10:00:00 served /a?token=s3cret in 3ms":                                                  "Give any other as JSON Lines",
		"when,request\n1,\"GET / HTTP/1.1\"":                                                      `no time column among "when", "request"`,
		`{"records":[{"time":1},{"time":`:                                                         "not valid at record 2",
		`{"count":1,"events":[{"time":1}]}`:                                                       `the items of "events"`,
		`{"tables":[{"columns":[{"name":"time"}],"rows":[[1,2]]}]}`:                               "2 values and the table has 1",
	} {
		_, err := read(everything, text)
		if wantError(t, err, want); strings.Contains(fmt.Sprint(err), "s3cret") {
			t.Errorf("the error quotes the line: %v", err)
		}
	}
}

func TestAColumnThatHoldsSomethingElseIsReadRightlyOrNamed(t *testing.T) {
	o := everything
	o.Sources = map[string]string{"path": "request", "method": "request", "ip": "peer"}
	log := mustRead(t, o, "time,client,peer,request\n1773568800,\"Shop, Inc: EU\",192.0.2.1:5,GET /orders/1?a=b HTTP/1.1\n")
	wantRows(t, log, "2026-03-15T10:00:00|Shop, Inc: EU|192.0.2.1|GET|/orders/1")
	wantNotes(t, log)

	wantNotes(t, mustRead(t, o, "time,peer,request\n1773568800,web-1,17\n"), `"peer" is an IP address`, `"request" is a method`, `"request" is a path`)
	wantNotes(t, mustRead(t, everything, `{"ts":1773568800,"level":"info","msg":"up"}`+"\n"+`{"ts":1773568800,"level":"info","path":"/a"}`), "1 line that is like a message")
}

func TestTheUnitOfATimeIsGivenOrAskedFor(t *testing.T) {
	for _, times := range [][]string{{"0", "3540000"}, {"40000", "3540000"}, {"0.5", "3540000.25"}} {
		_, err := read(Options{}, timesFile(times...))
		wantError(t, err, "to 3540000 in a unit that it does not name: give --time-unit")
	}
	want := []string{"1970-01-01T00:00:40", "1970-01-01T00:59:00"}
	for name, unit := range Units {
		numbers := fmt.Sprintf("\n%d\n%d\n", 40*time.Second/unit, 59*time.Minute/unit)
		wantRows(t, mustRead(t, Options{TimeUnit: unit}, "timestamp"+numbers), want...)
		wantRows(t, mustRead(t, Options{Time: "offset_" + name}, "offset_"+name+numbers), want...)
	}
	_, err := read(Options{TimeUnit: time.Second}, timesFile("999999999999999999"))
	wantError(t, err, "between 1970 and 2200")
}

func TestTheUnitOfALatencyCanBeGiven(t *testing.T) {
	for name, value := range map[string]string{"latency_s": "0.25", "latency_ms": "250", "latency_us": "250000", "latency_ns": "0.25s"} {
		log := mustRead(t, Options{Outcomes: true, Sources: map[string]string{name: "took"}}, "time,took\n1773568800,"+value)
		wantOutcomes(t, log, "2026-03-15T10:00:00|-1|250ms")
		wantNotes(t, log)
	}
	wantNotes(t, mustRead(t, Options{Outcomes: true, Sources: map[string]string{"latency_ms": "took"}}, "time,took\n1773568800,0.25"), "--attribute latency_s=took")
}
