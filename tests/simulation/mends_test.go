package simulation_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var withoutMends = flag.Bool("without-mends", false, "also build and run the simulation with each mend taken out")

// mends are what the simulation must not pass without: in a file, a text and what undoes it.
var mends = []struct{ name, file, text, undone, complaint string }{
	{"a tier has its own counter", "core/rules/compile_rule.go", "o.Tier.finish(r, o.scope)", `o.Tier.finish(r, "")`, "bound"},
	{"a recovery keeps to the shares", "core/fleet/internal/outage/recovery.go", "if !recovering &&", "if true &&", "bound"},
	{"a recovery waits for the whole fleet", "core/fleet/upkeep.go", "shards[i].Paid &&", "!shards[i].Owed && st.Recovering &&", "bound"},
	{"the count of instances is held", "core/fleet/upkeep.go", "s.census.Hold(s.outage.TroubleAt(s.census.Key()))", "", "bound"},
	{"a queue's debt is its last turn", "core/fleet/internal/outage/debt.go", "if d.queueEnd > now {", "if false {", "pace"},
	{"a share's refusal is told from the limit's", "core/limiter/results.go", "case c.OverShare:", "case false:", "retry"},
	{"an edit of one rule is merged", "core/rulebook/reconcile.go", `if r.Rule == "" {`, "if true {", "edit"},
	{"a returned turn leaves a gap", "core/meter/line.go", "if gap.Expiry+slack < s.refilledAt(l, s.Spent) {", "if false {", "pace"},
	{"two queues give one turn", "core/limiter/align.go", "if queues < 2 || !waits {", "if true || !waits {", "pace"},
	{"a key that found no room keeps to its share", "core/fleet/internal/outage/recovery.go", " || s.crowded.has(c.Key)", "", "bound"},
	{"an unanswered call is looked up", "core/fleet/internal/outage/doubts.go", "if !unsure ||", "if true || !unsure ||", "bill"},
	{"a refused check is given back", "core/fleet/internal/outage/outage.go", "s.refundIfApplied(g, cause)", "", "(?:bill|usage)"},
	{"a ban shuts its gate", "core/limiter/gate.go", "l.shut(c, wait)", "_ = wait", "ban"},
	{"a changed account is read again", "core/accounts/follow.go", "d.rereading = d.doubt(changed, d.seenAt)", "", "account"},
}

// Without the flag, this only keeps the table in step with the source.
func TestTheSimulationFailsWithoutEachMend(t *testing.T) {
	for _, m := range mends {
		t.Run(m.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("..", "..", m.file))
			must(t, err)
			source, err := os.ReadFile(path)
			must(t, err)
			if strings.Count(string(source), m.text) != 1 {
				t.Fatalf("%s does not have %q once", m.file, m.text)
			}
			if *withoutMends {
				out := simulateWith(t, path, strings.Replace(string(source), m.text, m.undone, 1))
				failed := regexp.MustCompile(`(?m)_test.go:\d+: (`+m.complaint+`: .*)`).FindAllStringSubmatch(out, -1)
				if len(failed) == 0 {
					t.Fatalf("nothing was caught:\n%s", out)
				}
				t.Logf("%d complaints, such as %s", len(failed), failed[0][1])
			}
		})
	}
}

func simulateWith(t *testing.T, path, source string) (output string) {
	changed, overlay := filepath.Join(t.TempDir(), "changed.go"), filepath.Join(t.TempDir(), "overlay.json")
	replace, err := json.Marshal(map[string]any{"Replace": map[string]string{path: changed}})
	must(t, err)
	must(t, os.WriteFile(changed, []byte(source), 0o600))
	must(t, os.WriteFile(overlay, replace, 0o600))
	out, _ := exec.Command("go", "test", "-vet=off", "-overlay", overlay, "-run", "Promises", ".").CombinedOutput()
	return string(out)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
