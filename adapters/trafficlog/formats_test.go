package trafficlog

import (
	"strings"
	"testing"
)

const combinedLine = `192.0.2.1 - ann [15/Mar/2026:10:00:00 +0000] "GET /a?key=1 HTTP/1.1" 200 5 "-" "curl \"8\"" "10.0.0.9, 198.51.100.7" rt=0.250`

func TestAccessLogs(t *testing.T) {
	log := mustRead(t, Options{Attributes: []string{"client", "user", "host", "method", "path", "user_agent", "ip"}, Sources: map[string]string{"IP": "forwarded_for"}},
		"rotated at midnight\n"+combinedLine+`
2001:db8::1 - - [15/Mar/2026:10:00:01 +0000] "POST http://shop.example/b c HTTP/1.0" 404 -
shop.example:443 192.0.2.2 - - [2026-03-15T10:00:02+00:00] "GET /c HTTP/2.0" 200 5 "-" "-"
192.0.2.3 - - [15/Mar/2026:10:00:03 +0000] "\x16\x03" 400 0 "-" "-"
192.0.2.4 - - [15/Mar/2026:10:00:04 +0000] "GET /cut
Mar 15 10:00:05 web nginx: 192.0.2.5 - a [b] c [15/Mar/2026:10:00:05 +0000] "GET / HTTP/1.1" 200 5
`)
	wantRows(t, log,
		`2026-03-15T10:00:00|192.0.2.1|ann||GET|/a|curl \"8\"|198.51.100.7`,
		"2026-03-15T10:00:01|2001:db8::1||shop.example|POST|/b c||",
		"2026-03-15T10:00:02|192.0.2.2||shop.example:443|GET|/c||",
		"2026-03-15T10:00:03|192.0.2.3||||||",
		"2026-03-15T10:00:05|192.0.2.5|a [b] c||GET|/||")
	if log.Skipped != 2 {
		t.Errorf("skipped %v, want the first line and the one that is cut", log.Problems)
	}
}

func TestAPIManagementExportsGiveWhatThePolicySends(t *testing.T) {
	const portal = "\ufeff" + `TenantId,"TimeGenerated [UTC]",Region,CallerIpAddress,Method,Url,ResponseCode,TotalTime,ApiId,OperationId,ProductId,UserId,ApimSubscriptionId,RequestHeaders
w,"3/6/2026, 1:00:01.000 PM",West Europe,192.0.2.2,POST,https://gw.example,401,0,shop,buy,,,,"{""a"":""b,c""}"
w,"3/5/2026, 1:00:00.125 PM",West Europe,192.0.2.1,GET,https://gw.example/shop/7?subscription-key=k,200,152,shop,get,gold,u1,s1,
`
	const storage = `{"time":"2026-03-05T13:00:00.1250000Z","category":"GatewayLogs","durationMs":152,"callerIpAddress":"192.0.2.1","location":"West Europe","properties":{"method":"GET","url":"https://gw.example/shop/7?subscription-key=k","backendResponseCode":500,"responseCode":200,"apiId":"shop","operationId":"get","productId":"gold","userId":"u1","apimSubscriptionId":"s1"}}
{"time":"2026-03-06T13:00:01Z","durationMs":0,"callerIpAddress":"192.0.2.2","location":"West Europe","properties":{"method":"POST","url":"https://gw.example","responseCode":401,"apiId":"shop","operationId":"buy"}}`
	o := Options{Attributes: []string{"client", "ip", "method", "host", "path", "api", "operation", "product", "subscription", "user", "region"}, Outcomes: true}
	for _, text := range []string{portal, storage} {
		log := mustRead(t, o, text)
		wantRows(t, log,
			"2026-03-05T13:00:00.125|s1|192.0.2.1|GET|gw.example|/shop/7|shop|get|gold|s1|u1|West Europe",
			"2026-03-06T13:00:01|192.0.2.2|192.0.2.2|POST|gw.example|/|shop|buy||||West Europe")
		for first := range log.Requests() {
			if first.Status != 200 || first.Latency != 152_000 {
				t.Errorf("status %d, latency %d", first.Status, first.Latency)
			}
			break
		}
	}
}

func TestOtherLogsGetNoAttributesThatTheyDoNotName(t *testing.T) {
	log := mustRead(t, Options{Attributes: []string{"user", "account.id", "paid"}}, `{"time":1,"userId":"u1","account":{"id":7},"paid":true,"tags":["x"],"user":null}`)
	wantRows(t, log, "1970-01-01T00:00:01||7|true")
	for i, want := range []int{1, 0} {
		if got, files := log.Lacking(i); got != want || len(files) != want {
			t.Errorf("%d requests and the files %q lack attribute %d", got, files, i)
		}
	}
}

func TestJSONFieldsMayComeInAnyOrder(t *testing.T) {
	log := mustRead(t, Options{Attributes: []string{"a", "b", "c.a"}}, `{"time":"2026-03-15T10:00:01Z","a":"1","b":"2","c":{"a":"3"}}
{"time":"2026-03-16T10:00:02Z","b":"4","a":"5"}
{"time":"2026-03-17T10:00:03Z","c":{"b":"6","a":"7"},"a":"8"}
{"b":"9","time":"2026-03-15T10:00:04Z"}`)
	wantRows(t, log, "2026-03-15T10:00:01|1|2|3", "2026-03-15T10:00:04||9|", "2026-03-16T10:00:02|5|4|", "2026-03-17T10:00:03|8||7")
}

func TestALatencysMarksAreReadAsACostsAre(t *testing.T) {
	for _, text := range []string{
		"time,latency_ms\n1,\"1,500\"", "time;latency_ms\n1;1.500,0", "time;latency_ms\n1;1 500",
		"time\trequest_time\n1\t1.500", "time;request_time\n1;1,500", // seconds are never in thousands
	} {
		for r := range mustRead(t, Options{Outcomes: true}, text).Requests() {
			if r.Latency != 1_500_000 {
				t.Errorf("%q: latency %d", text, r.Latency)
			}
		}
	}
	_, err := read(Options{Outcomes: true}, "time;latency_ms\n1;1.500")
	wantError(t, err, `line 2: latency_ms "1.500" could be 1.5 or 1500`)
}

func TestTextThatIsNotUTF8IsNotedOnce(t *testing.T) {
	log := mustRead(t, Options{Attributes: []string{"tenant"}}, "time,tenant,city\n1773583509,Müller,K\xf6ln\n1773583509,M\xfcller,\n1773583509,Zo\xeb,\n")
	if log.Len() != 3 || len(log.Notes) != 1 || !strings.Contains(log.Notes[0], "log1: line 3: its tenant is not UTF-8") {
		t.Errorf("%d read, notes %q", log.Len(), log.Notes)
	}
}

func TestOutcomes(t *testing.T) {
	for text, o := range map[string]Options{
		combinedLine: {Outcomes: true},
		"time;Status Code;request_time\n1;200;0,25": {Outcomes: true},
		"time,status,result,took\n1,ok,200,250\n":   {Outcomes: true, Sources: map[string]string{"status": "result", "latency_ms": "took"}},
	} {
		for r := range mustRead(t, o, text).Requests() {
			if r.Status != 200 || r.Latency != 250_000 {
				t.Errorf("%s: status %d, latency %d", text, r.Status, r.Latency)
			}
		}
	}
}
