package replay

import (
	"fmt"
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
