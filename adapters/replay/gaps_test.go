package replay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func nginxLine(method, peer, forwardedFor string) string {
	return fmt.Sprintf(`%s - - [04/Jan/2027:10:00:00 +0000] "%s /a HTTP/1.1" 200 12 "-" "curl/8" "%s"`+"\n", peer, method, forwardedFor)
}

func istioLine(method, peer string) string {
	return fmt.Sprintf(`[2027-01-04T10:00:00.409Z] "%s /a HTTP/1.1" 200 - via_upstream - "-" 0 135 4 4 "-" "curl/8" "1" "shop:80" "10.4.1.2:80" out 10.4.1.3:1 10.4.1.4:80 %s:4652 - default`+"\n", method, peer)
}

func wantOutcomes(t *testing.T, o Options, log, ruleFile, want, note string) {
	t.Helper()
	tr := newTrial(t)
	tr.Options = o
	if got, notes := tr.outcomes(t, log, ruleFile); got != want || !strings.Contains(strings.Join(notes, "\n"), note) || note == "" && len(notes) > 0 {
		t.Errorf("got %s and the notes %q, want %s and %q", got, notes, want, note)
	}
}

func TestTrustedProxiesAreSkipped(t *testing.T) {
	var log string
	for _, list := range []string{"192.0.2.1, 172.16.0.9", "192.0.2.2,172.16.0.9:443", "192.0.2.3, 192.0.2.1, 10.0.0.1, 172.16.0.9"} {
		log += nginxLine("GET", "172.16.0.1", list)
	}
	forwarded, proxies := map[string]string{"client": "forwarded_for"}, []string{"172.16.0.0/12", " 10.0.0.1"}
	for _, key := range []string{"client", "ip", "remote_address"} {
		rule := "- {name: r, key: [" + key + "], rate: 1/h, burst: 1}"
		wantOutcomes(t, Options{Sources: forwarded, TrustedProxies: proxies}, log, rule, "++-", "")
		wantOutcomes(t, Options{Sources: forwarded}, log, rule, "+--", "172.16.0.9. If that is a proxy's, name it in --trusted-proxies")
		wantOutcomes(t, Options{TrustedProxies: proxies}, log, rule, "+--", "--trusted-proxies has no effect")
	}
}

func TestPreflightsAreFreeExceptBehindEnvoy(t *testing.T) {
	const rule = "- {name: r, key: [client], rate: 1/h, burst: 1}"
	log := nginxLine("OPTIONS", "192.0.2.1", "-") + nginxLine("PUT", "192.0.2.1", "-")
	wantOutcomes(t, Options{}, log, rule, "+", "Left out 1 line that is an OPTIONS request")
	wantOutcomes(t, Options{ChargeOptions: true}, log, rule, "+-", "")
	wantOutcomes(t, Options{}, istioLine("OPTIONS", "192.0.2.1")+istioLine("PUT", "192.0.2.1"), rule, "+-", "")
}

func TestRulesThatCannotApplyAreLeftOut(t *testing.T) {
	const (
		usable = "- {name: address, descriptor: [remote_address], match: {domain: e}, key: [remote_address], algorithm: fixed_window, rate: 1/h}\n"
		others = `- {name: plan, descriptor: [PLAN], match: {domain: e, PLAN: free}, algorithm: fixed_window, rate: 1/h}
- {name: user, key: [user], rate: 1/h, burst: 1}
- {name: shadow, key: [user], rate: 1/h, burst: 1, mode: shadow}
`
	)
	var nginx, istio string
	for _, peer := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.1"} {
		nginx, istio = nginx+nginxLine("GET", peer, "-"), istio+istioLine("GET", peer)
	}
	for _, log := range []string{nginx, istio} {
		wantOutcomes(t, Options{}, log, usable+others, "++-", `Left out: rule user and 1 other are keyed on "user"`)
	}
	tr := newTrial(t)
	if v := tr.must(t, nginx, usable+others+"- {name: watch, rate: 9/h, burst: 9, mode: shadow}").Verdicts[0]; v.WouldRefuse != 1 {
		t.Errorf("%d would be refused if enforced", v.WouldRefuse)
	}
	for suggest, ruleFile := range map[string]string{"": others, "user": usable + others} {
		tr.Suggest = suggest
		if _, err := tr.run(t, nginx, ruleFile); err == nil || !strings.Contains(err.Error(), `"plan"`) || !strings.Contains(err.Error(), `"user"`) {
			t.Errorf("got %v, want an error that names both attributes", err)
		}
	}
}

func wantFailure(t *testing.T, o Options, log, ruleFile, part string) {
	t.Helper()
	tr := newTrial(t)
	tr.Options = o
	if _, err := tr.run(t, log, ruleFile); err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

// saved writes each text to a file of its own, named 1, 2 and so on.
func saved(t *testing.T, texts ...string) (paths []string) {
	dir := t.TempDir()
	for i, text := range texts {
		paths = append(paths, filepath.Join(dir, fmt.Sprint(i+1)))
		if err := os.WriteFile(paths[i], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return paths
}

func caddyLine(method, headers string) string {
	return fmt.Sprintf(`{"level":"info","ts":1799056800,"logger":"http.log.access","msg":"handled request","request":{"client_ip":"192.0.2.1","method":%q,"host":"shop","uri":"/a","headers":{%s}},"status":200}`+"\n", method, headers)
}

func TestAKeyThatRequestsLackIsReported(t *testing.T) {
	const byHost = "- {name: r, key: [host], rate: 1/h, burst: 1}"
	plain := nginxLine("GET", "192.0.2.1", "-")
	absolute := strings.Replace(plain, "/a", "http://shop/a", 1)
	wantFailure(t, Options{}, absolute+strings.Repeat(plain, 30), byHost, `keyed on "host", which is missing from 30 of 31 requests`)
	wantOutcomes(t, Options{}, absolute+plain+plain, byHost, "++-", "missing from 2 of 3 requests, so it counts those as one caller")
	wantOutcomes(t, Options{}, absolute+plain, "- {name: r, match: {host: shop}, rate: 1/h, burst: 1}", "++", `looks at "host", which is missing from 1 of 2`)

	logs := saved(t, strings.Repeat(caddyLine("GET", ""), 200), plain)
	wantOutcomes(t, Options{Logs: logs}, "", byHost, "+"+strings.Repeat("-", 199)+"+", "1 of 201 requests (all of "+logs[1]+")")

	const users, signedIn = "time,user\n1,al\n2,\n3,\n", `- {name: r, match: {user: "*"}, key: [user], rate: 1/h, burst: 1}`
	wantOutcomes(t, Options{}, users, "- {name: r, key: [user], rate: 1/h, burst: 1}", "++-", "missing from 2 of 3")
	wantOutcomes(t, Options{}, users, signedIn, "+++", "")
	wantOutcomes(t, Options{Logs: saved(t, users, "time,login\n4,al\n")}, "", signedIn, "++++", "(all of ")
}

func TestAMissingColumnIsNamed(t *testing.T) {
	for _, key := range []string{"client", "ip"} {
		wantFailure(t, Options{Sources: map[string]string{"client": "forwarded_for"}}, nginxLine("GET", "192.0.2.1", "-"),
			"- {name: r, key: ["+key+"], rate: 1/s}", `from the column "forwarded_for", which no request in the log has`)
	}
}

func TestAnAttributeCanHaveOneValueThroughout(t *testing.T) {
	const domains = `- {name: a, descriptor: [remote_address], match: {domain: edge}, key: [remote_address], algorithm: fixed_window, rate: 1/h}
- {name: b, descriptor: [remote_address], match: {domain: inner}, key: [remote_address], algorithm: fixed_window, rate: 2/h}`
	log := strings.Repeat(nginxLine("GET", "192.0.2.1", "-"), 3)
	wantFailure(t, Options{}, log, domains, "--set domain=VALUE")
	wantOutcomes(t, Options{Fixed: map[string]string{"domain": "edge"}}, log, domains, "+--", "descriptors")
	wantOutcomes(t, Options{Fixed: map[string]string{"Domain": "inner", "plan": "free"}}, log, domains, "++-", `No rule reads "plan"`)
	wantFailure(t, Options{Fixed: map[string]string{"domain": ""}}, log, domains, "empty")
	wantFailure(t, Options{Fixed: map[string]string{"domain": "edge"}, Sources: map[string]string{"domain": "path"}}, log, domains, "one of the two")
}

func TestAFileOfMessagesHasNoRequests(t *testing.T) {
	const (
		rule    = "- {name: r, rate: 1/h, burst: 1}"
		message = `{"level":"info","ts":1799056700,"msg":"using config from file"}` + "\n"
		start   = message + `{"level":"warn","ts":1799056700,"logger":"admin","msg":"admin endpoint disabled"}` + "\n"
		app     = `{"level":"info","ts":1799056700,"msg":"served","status":200}` + "\n"
	)
	request := caddyLine("GET", "")
	wantFailure(t, Options{}, start, rule, "the log directive")
	wantOutcomes(t, Options{Logs: saved(t, message+message, request, message, request)}, "", rule, "+-", "left out 2 lines that are like messages")
	wantOutcomes(t, Options{Logs: saved(t, app, request)}, "", rule, "+-", "")
	wantOutcomes(t, Options{}, message+message, rule, "+-", "")
}

func TestAFileIsReadOnce(t *testing.T) {
	const rule = "- {name: r, rate: 1/h, burst: 1}"
	line := nginxLine("GET", "192.0.2.1", "-")
	twins := saved(t, line, line)
	folder := filepath.Dir(twins[0])
	wantOutcomes(t, Options{Logs: []string{folder, twins[0]}}, "", rule, "+-", "Left out "+twins[0]+", already read")
	if err := errors.Join(os.Symlink(twins[0], twins[0]+".soft"), os.Link(twins[1], twins[1]+".hard")); err != nil {
		t.Fatal(err)
	}
	wantOutcomes(t, Options{Logs: []string{folder}}, "", rule, "+-", ".soft and 1 other file, already read")
}

func TestOptionsIsChargedWhereTheLogShowsThatItIsNoPreflight(t *testing.T) {
	const agent, origin, asks = `"User-Agent":["b"]`, `,"Origin":["https://a"]`, `,"Access-Control-Request-Method":["PUT"]`
	for headers, want := range map[string]string{
		"": "+", agent + origin + asks: "+",
		agent: "+-", agent + origin: "+-", agent + asks: "+-", agent + origin + asks + `,"Cookie":["REDACTED"]`: "+-",
	} {
		if got, _ := newTrial(t).outcomes(t, caddyLine("OPTIONS", headers)+caddyLine("PUT", ""), "- {name: r, rate: 1/h, burst: 1}"); got != want {
			t.Errorf("with %s: got %s, want %s", headers, got, want)
		}
	}
}
