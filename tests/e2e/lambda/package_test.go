//go:build e2e

package lambda

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/infra/pack/packtest"
	"github.com/weir-limiter/weir/tests/rig"
)

const (
	nativeZip = "weir-lambda-" + runtime.GOARCH + ".zip"
	template  = "../../../infra/aws/template.yaml"
	rules     = `headers: {user: X-User-Id}
rules:
  - {name: five, key: [client], rate: 1/day, burst: 5}
  - {name: login, match: {method: POST, path: /login}, key: [ip], rate: 1/day, burst: 1}
  - {name: banned, match: {user: banned}, action: block}
  - {name: refills, match: {job: refills}, rate: 1/50s, burst: 1}
  - {name: paced, match: {job: paced}, algorithm: leaky_bucket, rate: 1/10m, queue: {max_wait: 1h}}
`
)

func TestPackage(t *testing.T) {
	t.Parallel()
	dir := packtest.Unpack(t, nativeZip, rules)
	// It sleeps in a goroutine, since a parallel subtest would hold one of few slots.
	frozen := make(chan struct{})
	go func() {
		defer close(frozen)
		t.Run("frozen for a minute", func(t *testing.T) { frozenForAMinute(t, dir) })
	}()
	defer func() { <-frozen }()

	t.Run("each event shape", func(t *testing.T) { eachShape(t, startFunction(t, dir, rig.Redis(t).URL)) })
	t.Run("in two regions", func(t *testing.T) { eachShape(t, startFunction(t, dir, "", rig.Regions(t, "eu", "us").Env("us")...)) })
	t.Run("authorizer", func(t *testing.T) { authorizer(t, startFunction(t, dir, rig.Redis(t).URL)) })
	t.Run("with tokens only", func(t *testing.T) {
		provider := rig.OIDC(t)
		f := startFunction(t, dir, rig.Redis(t).URL, append(provider.Env(), "WEIR_API_KEY=", "WEIR_ADMIN_KEY=")...)
		authorizer(t, f)
		for secret, status := range map[string]int{provider.Token(rig.Claims{"roles": "check"}): 200, apiKey: 401} {
			if got := shapes["HTTP API"](f, secret); got.status != status {
				t.Errorf("want %d, got %+v", status, got)
			}
		}
	})
	t.Run("frozen after every call", func(t *testing.T) { frozenAfterEveryCall(t, dir) })
	t.Run("accounts", func(t *testing.T) { accounts(t, dir) })
	t.Run("a queue longer than the timeout", func(t *testing.T) { longQueue(t, dir) })
	t.Run("names a wrong setting", func(t *testing.T) {
		for _, wrong := range []string{"WEIR_STORE=", "WEIR_STORE=memory://", "WEIR_API_KEY="} {
			name, _, _ := strings.Cut(wrong, "=")
			f := startFunction(t, dir, "redis://"+rig.Addr(t), wrong)
			_, _ = f.Try("POST", rig.LambdaInvocations, "{}") // only makes the emulator start it
			rig.Eventually(t, name+" to be named", func() bool { return strings.Contains(f.Output(), name) })
		}
	})
}

func accounts(t *testing.T, dir string) {
	url := rig.Redis(t).URL
	f, other := startFunction(t, dir, url), startFunction(t, dir, url)
	put := func(path, body string) {
		t.Helper()
		if got := other.viaURL(adminKey, "PUT", "/v1/admin/"+path, "", body); got.status != 200 {
			t.Errorf("%s: %+v", path, got)
		}
	}
	put("rules", "accounts: [client]\n"+rules)
	put("accounts/client/ann%40home", `{"limits": {"five": {"burst": 9}}}`)
	before := f.check("client=ann@home")
	f.freeze(func() {
		put("accounts/client/ann%40home", `{"attributes": {"user": "banned"}}`)
		time.Sleep(2 * time.Second)
	})
	if after := f.check("client=ann@home&user=fine"); !strings.Contains(before.body, `"limit":9`) || after.status != 403 {
		t.Errorf("got %+v, and after the change %+v", before, after)
	}
}

// A function that times out gives no decision, on which its caller may fail open.
func longQueue(t *testing.T, dir string) {
	f := startFunction(t, dir, rig.Redis(t).URL, "AWS_LAMBDA_FUNCTION_TIMEOUT=30")
	for _, step := range [][2]string{
		{"job=paced", `"allowed":true`}, {"job=paced", `"reason":"queue_timeout"`}, {"job=paced&defer=true", `"delay_ms":`},
	} {
		if got := f.check(step[0]); !strings.Contains(got.body, step[1]) {
			t.Errorf("%s: want %s, got %+v", step[0], step[1], got)
		}
	}
}

// While it is frozen, its connections are dropped, a bucket refills, and another instance spends and edits the rules.
func frozenForAMinute(t *testing.T, dir string) {
	redis := rig.Redis(t)
	link := rig.Toxiproxy(t, redis.Addr)
	f, other := startFunction(t, dir, "redis://"+link.Addr), startFunction(t, dir, redis.URL)
	expect := func(f *function, query string, status int) {
		t.Helper()
		if got := f.check(query); got.status != status || strings.Contains(got.body, "degraded") {
			t.Errorf("%s: want %d, got %+v", query, status, got)
		}
	}
	expect(f, "client=ann&job=refills", 200)
	expect(f, "client=ann&job=refills", 429)
	expect(f, "client=ben", 200)
	f.freeze(func() {
		expect(other, "client=ben&cost=4", 200)
		edited := rules + "  - {name: new, match: {client: cat}, action: block}\n"
		if got := other.viaURL(adminKey, "PUT", "/v1/admin/rules", "", edited); got.status != 200 {
			t.Errorf("saving rules: %+v", got)
		}
		link.Cut()
		link.Heal()
		time.Sleep(time.Minute)
	})
	got := f.viaURL(apiKey, "POST", "/v1/check/batch", "",
		`{"checks": [{"attributes": {"client": "ann", "job": "refills"}}, {"attributes": {"client": "ben"}}, {"attributes": {"client": "cat"}}]}`)
	if !regexp.MustCompile(`"code":200.*"code":429.*"code":403`).MatchString(got.body) || strings.Contains(got.body, "degraded") {
		t.Errorf("the next call: %+v", got)
	}
}

// Upkeep that a call began is frozen half-way and times out, which must not pass for an outage.
func frozenAfterEveryCall(t *testing.T, dir string) {
	link := rig.Toxiproxy(t, rig.Redis(t).Addr)
	link.Slow(30 * time.Millisecond)
	f := startFunction(t, dir, "redis://"+link.Addr, "WEIR_STORE_TIMEOUT=2s")
	for i := range 8 {
		if got := f.check("client=ann"); (got.status == 200) != (i < 5) || strings.Contains(got.body, "degraded") {
			t.Errorf("call %d: %+v", i+1, got)
		}
		f.freeze(func() { time.Sleep(2500 * time.Millisecond) })
	}
}

func TestBothProgramsAreSmallAndStatic(t *testing.T) {
	t.Parallel()
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		packtest.CheckProgram(t, filepath.Join(packtest.Unpack(t, "weir-lambda-"+arch+".zip", ""), "bootstrap"), machine)
	}
}

func TestTemplateLints(t *testing.T) {
	t.Parallel()
	broken := filepath.Join(t.TempDir(), "template.yaml")
	rig.WriteFile(t, broken, strings.Replace(templateText(t), "AuthorizerResultTtlInSeconds", "Ttl", 1))
	for file, passes := range map[string]bool{template: true, broken: false} {
		if output, err := exec.Command(rig.Tool(t, "cfn-lint"), file).CombinedOutput(); passes != (err == nil) {
			t.Errorf("%s: %v: %s", file, err, output)
		}
	}
}

func templateText(t *testing.T) string {
	text, err := os.ReadFile(template)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// mappedByTheTemplate lists what the template's 429 takes from the authorizer.
func mappedByTheTemplate(t *testing.T) (names []string) {
	for _, match := range regexp.MustCompile(`context\.authorizer\.(\w+)`).FindAllStringSubmatch(templateText(t), -1) {
		names = append(names, match[1])
	}
	if len(names) == 0 {
		t.Fatal("the template maps nothing")
	}
	return names
}

// BenchmarkFirstAnswer times a start, up to a decision made by a local Redis, with the emulator's share. The target is 50 ms.
func BenchmarkFirstAnswer(b *testing.B) {
	dir, redis := packtest.Unpack(b, nativeZip, ""), rig.Redis(b)
	for b.Loop() {
		b.StopTimer()
		f := startFunction(b, dir, redis.URL)
		b.StartTimer()
		got := f.check("")
		b.StopTimer()
		if !strings.Contains(got.body, `"limits"`) || strings.Contains(got.body, "degraded") {
			b.Fatalf("%+v", got)
		}
		f.Kill()
		b.StartTimer()
	}
}
