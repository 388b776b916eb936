package replay

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/core/limiter"
)

// tester is a *testing.T or a *rapid.T.
type tester interface {
	Helper()
	Fatal(...any)
}

// trial replays a log under rule files, which it writes to a folder.
type trial struct {
	Options
	dir string
}

func newTrial(t testing.TB) *trial { return &trial{dir: t.TempDir()} }

func (tr *trial) run(t tester, log string, ruleFiles ...string) (*Result, error) {
	o := tr.Options
	if o.Logs == nil {
		o.Logs, o.Stdin = []string{"-"}, strings.NewReader(log)
	}
	for i, text := range ruleFiles {
		path := filepath.Join(tr.dir, fmt.Sprintf("rules%d.yaml", i+1))
		if err := os.WriteFile(path, []byte("rules:\n"+text), 0o600); err != nil {
			t.Fatal(err)
		}
		o.RuleFiles = append(o.RuleFiles, path)
	}
	return Run(&o)
}

func (tr *trial) must(t tester, log string, ruleFiles ...string) *Result {
	t.Helper()
	result, err := tr.run(t, log, ruleFiles...)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// outcomes spells each decision as + for allowed or - for refused.
func (tr *trial) outcomes(t tester, log, ruleFile string) (spelled string, notes []string) {
	t.Helper()
	tr.Decided = func(d *limiter.Decision) error {
		spelled += map[bool]string{true: "+", false: "-"}[d.Allowed]
		return nil
	}
	notes = slices.DeleteFunc(tr.must(t, log, ruleFile).Traffic.Notes, func(note string) bool { return strings.Contains(note, "not a clock time") })
	return spelled, notes
}

type visit struct{ ms, client, cost int }

func drawVisits(t *rapid.T) (visits []visit, log string) {
	visits = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) visit {
		return visit{250 * rapid.IntRange(0, 40).Draw(t, "tick"), rapid.IntRange(0, 2).Draw(t, "client"), rapid.IntRange(1, 3).Draw(t, "cost")}
	}), 1, 80).Draw(t, "visits")
	log = "time_ms,client,cost\n"
	for _, v := range visits {
		log += fmt.Sprintf("%d,c%d,%d\n", v.ms, v.client, v.cost)
	}
	slices.SortStableFunc(visits, func(a, b visit) int { return a.ms - b.ms })
	return visits, log
}

// Each model says whether v fits beside the client's admitted visits, at count per 2 s.
var models = map[string]func(admitted []visit, v visit, count int) bool{
	"token_bucket": func(admitted []visit, v visit, count int) bool {
		return !slices.ContainsFunc(append(admitted, v), func(from visit) bool {
			return 2000*(spentSince(admitted, from.ms)+v.cost) > count*(2000+v.ms-from.ms)
		})
	},
	"fixed_window": func(admitted []visit, v visit, count int) bool {
		return spentSince(admitted, v.ms-v.ms%2000)+v.cost <= count
	},
	"sliding_log": func(admitted []visit, v visit, count int) bool {
		return spentSince(admitted, v.ms-1999)+v.cost <= count
	},
}

func spentSince(visits []visit, ms int) (sum int) {
	for _, v := range visits {
		if v.ms >= ms {
			sum += v.cost
		}
	}
	return sum
}

func TestDecisionsAreThoseOfASimpleModel(t *testing.T) {
	for algorithm, fits := range models {
		tr := newTrial(t)
		tr.Costs = []string{"cost"}
		rapid.Check(t, func(t *rapid.T) {
			visits, log := drawVisits(t)
			count := rapid.IntRange(1, 7).Draw(t, "count")
			var want string
			admitted := map[int][]visit{}
			for _, v := range visits {
				if fits(admitted[v.client], v, count) {
					admitted[v.client], want = append(admitted[v.client], v), want+"+"
				} else {
					want += "-"
				}
			}
			if got, _ := tr.outcomes(t, log, fmt.Sprintf("- {name: r, key: [client], algorithm: %s, rate: %d/2s}", algorithm, count)); got != want {
				t.Fatalf("%s\ngot  %s\nwant %s", algorithm, got, want)
			}
		})
	}
}

func TestEachRuleGetsItsOwnCounts(t *testing.T) {
	log := "time,client,path\n" + strings.Repeat("1,ann,/shop/7\n", 5) + "1,bob,/shop/7\n1,bot,/shop/7\n1,ops,/shop/7\n1,ann,/about\n"
	v := newTrial(t).must(t, log, `
- {name: paced, match: {path: "/shop/{id}"}, key: [client, id], rate: 10/s, burst: 1, queue: {max_wait: 250ms, max_size: 9}}
- {name: wide, match: {path: /shop/*}, rate: 100/s}
- {name: trial, match: {path: /shop/*}, mode: shadow, rate: 2/s}
- {name: bots, match: {client: bot}, action: block}
- {name: staff, match: {client: ops}, action: exempt}
- {name: old, mode: off, key: [gone], rate: 1/s}`).Verdicts[0]

	if got := [...]int{v.Allowed, v.Refused, v.Queued, v.Unmatched}; got != [...]int{6, 3, 2, 1} {
		t.Errorf("allowed, refused, queued, unmatched = %v", got)
	}
	for i, want := range [][4]int{{8, 5, 2, 2}, {8, 5, 0, 0}, {8, 3, 4, 0}, {1, 0, 1, 0}, {1, 1, 0, 0}, {}} {
		if r := v.Rules[i]; [...]int{r.Matched, r.Allowed, r.Refused, r.Queued} != want {
			t.Errorf("want matched, allowed, refused, queued = %v: %+v", want, r)
		}
	}
	if paced := v.Rules[0]; *paced.Wait != (Waits{100, 200, 200}) || paced.Hardest[0].Label() != "client=ann id=7" {
		t.Errorf("waits %v, hardest hit %v", paced.Wait, paced.Hardest)
	}
}

func TestTheKeysHitHardestAreExact(t *testing.T) {
	tr := newTrial(t)
	rapid.Check(t, func(t *rapid.T) {
		log, counts := "time,client\n", map[string]int{}
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 11), 1, 99).Draw(t, "clients") {
			log += fmt.Sprintf("1,c%d\n", n)
			counts[fmt.Sprint("c", n)]++
		}
		r := tr.must(t, log, "- {name: r, key: [client], rate: 0/s}").Verdicts[0].Rules[0]
		if r.RefusedKeys != len(counts) || len(r.Hardest) != min(len(counts), hardestKeys) {
			t.Fatalf("%d keys, %d listed", r.RefusedKeys, len(r.Hardest))
		}
		for _, key := range r.Hardest {
			count := counts[key.Key["client"]]
			delete(counts, key.Key["client"])
			for other, n := range counts {
				if key.Refused != count || n > count {
					t.Fatalf("%v has %d, and comes before %s with %d", key, count, other, n)
				}
			}
		}
	})
}

func TestNoCounterIsLostToTheKeyCap(t *testing.T) {
	var log strings.Builder
	log.WriteString("time,client\n0,0\n")
	for i := range memory.DefaultMaxKeys * 11 / 10 {
		fmt.Fprintf(&log, "50,%d\n", i+1)
	}
	log.WriteString("51,0\n")
	// Client 0 is the nearest to whole, so at a cap it would be the first to go.
	v := newTrial(t).must(t, log.String(), `- {name: r, key: [client], rate: 1/min, burst: 1}`).Verdicts[0]
	if v.Refused != 1 {
		t.Errorf("%d refused, want 1", v.Refused)
	}
}

func TestRulesThatNeedReportsOrUnits(t *testing.T) {
	const exports = "- {name: r, algorithm: concurrency, limit: 1, hold: 60s}"
	const logins = "- {name: r, algorithm: sliding_log, rate: 2/h, %s: [2xx]}"
	const both = "- {name: calls, rate: 3/h, burst: 3}\n- {name: llm, unit: Tokens, rate: 10/h, burst: 10}"
	for name, c := range map[string]struct {
		log, rules, want, note string
		costs                  []string
	}{
		"a slot comes back when its request ends": {log: "t,duration_ms\n0,1500\n1,1\n1.5,1e6\n61,1\n61.5,1\n", rules: exports, want: "+-+-+"},
		"concurrency without latencies":           {log: "t\n0\n0\n", rules: exports, want: "++", note: "no latency for 2 requests"},
		"a refund comes when its request ends": {
			log: "t,status,latency_ms\n0,200,5000\n1,401,0\n2,401,0\n5,401,0\n6,401,0\n", rules: fmt.Sprintf(logins, "refund_on"), want: "++-+-",
		},
		"a reset":                      {log: "t,status\n0,401\n1,200\n2,401\n3,401\n4,200\n", rules: fmt.Sprintf(logins, "reset_on"), want: "++++-"},
		"refunds without statuses":     {log: "t\n0\n1\n2\n", rules: fmt.Sprintf(logins, "refund_on"), want: "++-", note: "no status for 3 requests"},
		"adaptive":                     {log: "t\n0\n0\n", rules: "- {name: r, rate: 1/s, adaptive: {min: 1/s, max: 9/s, latency: 1s}}", want: "+-", note: "stays at its rate"},
		"a unit's own column":          {log: "t,tokens\n0,6\n0,6\n0,\n0,4\n", rules: both, want: "+-++", note: "1 request"},
		"a unit's own cost":            {log: "t,a,b\n0,3,3\n0,3,3\n0,2,2\n", rules: both, costs: []string{"tokens=a+b"}, want: "+-+"},
		"a plain cost is every rule's": {log: "t,a\n0,2\n0,2\n", rules: both, costs: []string{"a"}, want: "+-", note: "--cost Tokens=a"},
		"a unit that no rule has":      {log: "t,a\n0,2\n", rules: "- {name: r, rate: 1/s}", costs: []string{"tokens=a"}, want: "+", note: `unit "tokens"`},
		"a column hides a parameter": {
			log: "t,id,path\n0,1,/p/7\n0,2,/p/7\n", rules: `- {name: r, match: {path: "/p/{id}"}, key: [id], rate: 1/s}`, want: "++", note: "{id}",
		},
		"a condition the log lacks": {log: "t\n0\n", rules: "- {name: r, match: {plan: free}, rate: 0/s}", want: "+", note: `looks at "plan"`},
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTrial(t)
			tr.Costs = c.costs
			got, notes := tr.outcomes(t, c.log, c.rules)
			if got != c.want || (len(notes) > 0) != (c.note != "") || !strings.Contains(strings.Join(notes, "\n"), c.note) {
				t.Errorf("got %s with notes %q, want %s with %q", got, notes, c.want, c.note)
			}
		})
	}
}

func TestMistakesAreErrorsThatNameTheCause(t *testing.T) {
	const log = "time,who,n,empty\n1,a,1,\n1,a,1,\n"
	for want, c := range map[string]struct {
		rules string
		Options
	}{
		`keyed on "user", which no request in the log has; if one of "time", "who", "n", "empty" holds it, give --attribute user=COLUMN`: {rules: "- {name: r, key: [user], rate: 1/s}"},
		`keyed on "empty"`:           {rules: "- {name: r, key: [empty], rate: 1/s}"},
		`no column "tokens"`:         {rules: "- {name: r, unit: tokens, rate: 1/s}"},
		`a number in "empty"`:        {"  []", Options{Costs: []string{"empty"}}},
		"given twice":                {"  []", Options{Costs: []string{"n", "n"}}},
		`no rule "r"`:                {"  []", Options{Suggest: "r"}},
		"has no limit":               {"- {name: r, match: {who: a}, action: block}", Options{Suggest: "r"}},
		"matches no request":         {"- {name: r, match: {who: b}, rate: 1/s}", Options{Suggest: "r"}},
		"no latencies":               {"- {name: r, algorithm: concurrency, limit: 1, hold: 1s}", Options{Suggest: "r"}},
		"even at 10000/s it refuses": {"- {name: r, algorithm: sliding_log, rate: 1/s, overrides: [{match: {who: a}, rate: 1/s}]}", Options{Suggest: "r"}},
	} {
		tr := newTrial(t)
		tr.Options = c.Options
		if _, err := tr.run(t, log, c.rules); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

func TestRuleFilesSideBySideDoNotAffectEachOther(t *testing.T) {
	const log = "time,client,api\n1,a,x\n1,a,y\n1,b,x\n1,b,x\n"
	files := []string{"- {name: r, key: [client], rate: 1/s}", "- {name: r, key: [client], match: {api: x}, rate: 1/s}"}
	together := newTrial(t).must(t, log, files...).Verdicts
	for i, file := range files {
		if alone := newTrial(t).must(t, log, file).Verdicts[0]; alone.Refused != 2-i || !reflect.DeepEqual(alone.Rules, together[i].Rules) {
			t.Errorf("file %d: %+v alone, %+v together", i, alone.Rules[0], together[i].Rules[0])
		}
	}
}

func TestOutputsKeepSecretsAndTreatTheLogAsText(t *testing.T) {
	tr := newTrial(t)
	tr.Sources = map[string]string{"user": "auth_token"}
	result := tr.must(t, "time,client,api_key,auth_token\n1,<script>\x1b[2J,s3cret,s3cret\n<script>\x1b,,,\n", "- {name: r, key: [client, api_key, user], rate: 0/s}")
	var text, json, page bytes.Buffer
	for _, err := range []error{result.WriteText(&text), result.WriteWarnings(&text), result.WriteJSON(&json), result.WriteHTML(&page)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, output := range []string{text.String(), json.String(), page.String()} {
		if strings.Contains(output, "s3cret") || strings.Contains(output, "\x1b") || strings.Count(output, "sha256:") != 2 {
			t.Errorf("want two fingerprints, no secret and no escape:\n%s", output)
		}
	}
	if strings.Contains(page.String(), "<script") || strings.Count(page.String(), "&lt;script&gt;") != 2 {
		t.Errorf("want the key and the unreadable time as text:\n%s", &page)
	}
}

func TestProgressDrawsABarAndErasesIt(t *testing.T) {
	var terminal bytes.Buffer
	p := &Progress{terminal: &terminal}
	p.start("Reading a.log", 8)
	p.add(2)
	p.clear()
	if want := eraseLine + "[======                  ]  25% Reading a.log" + eraseLine; terminal.String() != want {
		t.Errorf("got %q, want %q", &terminal, want)
	}
}

func TestAFileWithShadowsShowsWhatItWouldRefuseIfEnforced(t *testing.T) {
	// Once the first rule is enforced, what it refuses leaves room in the second.
	const rules = "- {name: each, key: [client], rate: 1/h, burst: 1, mode: %s}\n- {name: all, rate: 3/h, burst: 3}"
	result := newTrial(t).must(t, "time,client\n0,a\n1,a\n2,a\n3,b\n", fmt.Sprintf(rules, "shadow"), fmt.Sprintf(rules, "enforce"))
	if shadow, enforced := result.Verdicts[0], result.Verdicts[1]; shadow.Refused != 1 || shadow.WouldRefuse != 2 || enforced.Refused != 2 {
		t.Errorf("as a shadow %+v, and enforced %+v", shadow, enforced)
	}
	var text, page strings.Builder
	if err := errors.Join(result.WriteText(&text), result.WriteHTML(&page)); err != nil {
		t.Fatal(err)
	}
	if strings.Count(text.String(), "2 (50.00%)") != 2 || strings.Count(page.String(), "2 (50.00%)") != 3 {
		t.Errorf("want it beside both files, and on the page also in the shadow's own part:\n%s", &text)
	}
}

func TestAFolderIsReadToAnyDepth(t *testing.T) {
	tr := newTrial(t)
	tr.Logs = []string{t.TempDir()}
	if _, err := tr.run(t, "", "- {name: r, rate: 1/s}"); err == nil || !strings.Contains(err.Error(), "has no files") {
		t.Errorf("got the error %v", err)
	}
	files := fstest.MapFS{".DS_Store": {Data: []byte{0}}, ".cache/index": {Data: []byte{0}}}
	for hour := range 24 {
		files[fmt.Sprintf("d=15/h=%02d/PT1H.json", hour)] = &fstest.MapFile{Data: fmt.Appendf(nil, `{"time":"2026-03-15T%02d:00:00Z"}`, hour)}
	}
	if err := os.CopyFS(tr.Logs[0], files); err != nil {
		t.Fatal(err)
	}
	if got := tr.must(t, "", "- {name: r, rate: 1/s}").Traffic; got.Requests != 24 || got.Sources()[listedLogs] != "and 14 more logs" {
		t.Errorf("%d requests from %q", got.Requests, got.Sources())
	}
}

func TestALogOfEnvoyWithoutAddressesSaysHowToGetThem(t *testing.T) {
	_, err := newTrial(t).run(t, `[2026-03-15T10:00:00.000Z] "GET / HTTP/2" 200 - 0 0 30 - "-" "-" "id" "shop.example" "-"`, "- {name: r, key: [client], rate: 1/s}")
	if err == nil || !strings.Contains(err.Error(), "use_remote_address") {
		t.Errorf("got the error %v", err)
	}
}
