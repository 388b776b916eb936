//go:build e2e

package recipes_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/tests/rig"
)

// follow runs the commands under a heading, and expects the output that their #> lines show.
func (r recipe) follow(page, heading string) {
	t, folder := r.t, r.t.TempDir()
	t.Helper()
	script := strings.Join(rig.CodeBlocks(t, page, heading, "sh"), "")
	for name, target := range map[string]string{
		"infra": filepath.Join(rig.Root(t), "infra"), "weir": rig.Build(t, "./functions/weir"), "jq": rig.Tool(t, "jq"),
	} {
		rig.Must(t, os.Symlink(target, filepath.Join(folder, name)))
	}
	rig.Follow(t, folder, strings.ReplaceAll(script, "localhost:8080", r.Addr),
		"PATH="+folder+":"+os.Getenv("PATH"), "HOME="+folder, "WEIR_URL="+r.URL, "WEIR_ADMIN_KEY="+adminKey)
}

func TestFromPlansToAnInvoice(t *testing.T) {
	r := serve(t, "billing.yaml")
	r.follow("guides/recipes.md", "From plans to an invoice")

	r.report(r.allowed(`tenant=hooli | "cost": 1000`), `"status": 503`)
	r.allowed(`tenant=hooli | "cost": 1000`)
	r.refused("tenant=hooli", "free-cap")
	usage := r.Do("GET", "/v1/admin/usage?rule=calls&tenant=hooli", "", "X-Weir-Key", adminKey).Body
	if !strings.Contains(string(usage), `"used":1000,`) {
		t.Errorf("a failed or a refused call is billed: %s", usage)
	}
}

func TestAnLLMBudgetInMoney(t *testing.T) {
	r := serve(t, "llm-budget.yaml")
	r.follow("guides/recipes.md", "An LLM budget in money")

	const all = `team=new | "costs": {"microdollars": 200000000}`
	first := r.allowed(all)
	r.refused(all, "budget")
	r.report(first, `"status": 429`)
	r.allowed(all)
	r.allowed(`team=search | "costs": {"microdollars": 999985000}`)
	r.refused(`team=search | "costs": {"microdollars": 1}`, "budget")
}

func TestCredentialStuffing(t *testing.T) {
	r := serve(t, "credential-stuffing.yaml")
	r.follow("guides/recipes.md", "Credential stuffing")

	login := func(account, ip string) string { return "method=POST path=/login account=" + account + " ip=" + ip }
	// passing tries up to n logins, and stops at the first refusal, which must give nothing away.
	passing := func(n, status int, attempt func(i int) string) int {
		for i := range n {
			a := r.get(attempt(i))
			if len(a.Limits) > 0 || a.Rule != "" || a.Header.Get("RateLimit") != "" {
				t.Fatalf("the answer shows a limit: %v %s", a.Header, a.Body)
			} else if !a.Allowed {
				return i
			}
			r.report(a, fmt.Sprint(`"status": `, status))
		}
		return n
	}
	// An office's logins all arrive before any is reported.
	var reports []func()
	for i := range 15 {
		if a := r.get(login(fmt.Sprint("staff", i), "198.51.100.1")); a.Allowed {
			reports = append(reports, func() { r.report(a, `"status": 200`) })
		}
	}
	for _, report := range reports {
		report()
	}
	began := time.Now()
	for _, c := range []struct {
		name         string
		status, want int
		attempt      func(i int) string
	}{
		{"an office that logs in", 200, 100, func(i int) string { return login(fmt.Sprint("staff", i), "198.51.100.1") }},
		{"one network", 401, 50, func(i int) string { return login(fmt.Sprint("a", i), fmt.Sprint("203.0.113.", i)) }},
		{"one account", 401, 10, func(i int) string { return login("bob", fmt.Sprintf("10.0.%d.1", i)) }},
		{"a stolen cookie", 401, 10, func(i int) string { return login("eve", fmt.Sprintf("10.1.%d.1", i)) + " device=stolen" }},
		{"bob's own browser", 200, 100, func(int) string { return login("bob", "203.0.113.1") + " device=bobs" }},
	} {
		if got := passing(100, c.status, c.attempt); got != c.want {
			t.Errorf("%s: %d logins passed, want %d", c.name, got, c.want)
		}
	}
	botnet := passing(5000, 401, func(i int) string { return login(fmt.Sprint("b", i), fmt.Sprintf("11.%d.%d.1", i/256, i%256)) })
	if most := 600 * (1 + int(time.Since(began).Minutes())); botnet < 530 || botnet > most { // 70 failures came before
		t.Errorf("%d logins of a botnet passed, want 530 to %d", botnet, most)
	}
	r.allowed(login("bob", "203.0.113.1") + " device=bobs")
}
