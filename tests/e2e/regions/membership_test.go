//go:build e2e

// Package regions_test runs Weir in several regions, each with a real Redis, 80 ms apart.
package regions_test

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/adapters/client"
	"github.com/weir-limiter/weir/adapters/client/embedded"
	"github.com/weir-limiter/weir/adapters/store/redis"
	"github.com/weir-limiter/weir/tests/rig"
)

const (
	memberKey   = "the-operators-own-key"
	memberRules = "rules: [{name: quota, key: [client], algorithm: fixed_window, rate: 60/year}]"
)

// The long timeout keeps a busy machine from looking like a store that is down.
func memberArgs(t *testing.T) []string {
	return []string{"--rules", rig.RuleFile(t, memberRules), "--admin-key", memberKey, "--store-timeout", "3s"}
}

// regionsCommand runs `weir regions`, and returns its output with single spaces.
func regionsCommand(t *testing.T, s *rig.Service, args ...string) (string, error) {
	args = append(append([]string{"regions"}, args...), "--url", s.URL, "--admin-key", memberKey)
	out, err := exec.Command(rig.Build(t, "./functions/weir"), args...).CombinedOutput()
	return strings.Join(strings.Fields(string(out)), " "), err
}

func awaitListing(t *testing.T, s *rig.Service, pattern string) {
	t.Helper()
	rig.Eventually(t, "a listing like "+pattern, func() bool {
		out, _ := regionsCommand(t, s)
		return regexp.MustCompile(pattern).MatchString(out)
	})
}

func admitInTurn(n int, services ...*rig.Service) (admitted int) {
	for i := range n {
		if services[i%len(services)].Check(`{"attributes": {"client": "alice"}}`).Allowed {
			admitted++
		}
	}
	return admitted
}

func TestGoingFromOneStoreToTwoRegionsAddsNoAllowance(t *testing.T) {
	t.Parallel()
	w := rig.Regions(t, "us", "eu")
	single := rig.Weir(t, append(memberArgs(t), "--store", w.Redis["eu"].URL)...)
	admitted := admitInTurn(20, single)
	us, eu := w.Weir("us", memberArgs(t)...), w.Weir("eu", memberArgs(t)...)
	admitted += admitInTurn(15, single, us, eu)
	awaitListing(t, us, "eu up .* us joining .* us joins once")
	if us.Metrics()["weir_regions_differ"] != 1 {
		t.Error("the metrics do not show that the lists differ")
	}
	single.Signal(os.Interrupt)
	awaitListing(t, us, "eu up .* us up")
	if admitted += admitInTurn(50, us, eu); admitted != 60 {
		t.Errorf("%d of 60 were admitted", admitted)
	}
	if out, err := regionsCommand(t, us, "retire", "eu"); err == nil || !strings.Contains(out, "--release") {
		t.Errorf("retiring the only founder with no choice gave %v: %s", err, out)
	}
	if out, err := regionsCommand(t, us, "retire", "eu", "--forfeit"); err == nil || !strings.Contains(out, "still answers") {
		t.Errorf("retiring it with a choice gave %v: %s", err, out)
	}
	late := exec.Command(rig.Build(t, "./functions/weir"), "serve", "--listen", rig.Addr(t), "--data-dir", t.TempDir(), "--store", w.Redis["eu"].URL)
	if out, err := late.CombinedOutput(); err == nil || !strings.Contains(string(out), "give --regions and --region") {
		t.Errorf("an instance with --store ended with %v: %s", err, out)
	}
}

func TestALostRegionIsShownAndRetired(t *testing.T) {
	t.Parallel()
	w := rig.Regions(t, "eu", "us", "ap")
	eu, us := w.Weir("eu", memberArgs(t)...), w.Weir("us", memberArgs(t)...)
	if out, err := regionsCommand(t, us, "retire", "eu"); err == nil || !strings.Contains(out, "still answers") {
		t.Errorf("retiring a region that answers gave %v: %s", err, out)
	}
	if trip := us.Metrics()[`weir_region_round_trip_seconds{region="eu"}`]; trip < rig.Distance.Seconds() {
		t.Errorf("the round trip is given as %v s", trip)
	}
	w.CutOff("eu")
	awaitListing(t, us, "eu down .* us up .* ap up")
	if up, shown := us.Metrics()[`weir_region_up{region="eu"}`]; up != 0 || !shown {
		t.Error("the metrics do not show the lost region")
	}
	if out, err := regionsCommand(t, us, "retire", "EU", "-m", "flooded"); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if trail := us.Do("GET", "/v1/admin/audit?action=retire", "", "X-Weir-Key", memberKey); !strings.Contains(string(trail.Body), "flooded") {
		t.Errorf("the audit trail is %s", trail.Body)
	}
	w.Heal()
	if rig.Eventually(t, "the retired region's instance to stop", eu.Exited); !strings.Contains(eu.Output(), "eu is retired") {
		t.Errorf("it said %s", eu.Output())
	}
	if admitted := admitInTurn(70, us, rig.WeirWithEnv(t, w.Env("ap", "us", "ap"), memberArgs(t)...)); admitted != 40 {
		t.Errorf("%d were admitted, and the two regions that are left hold 40", admitted)
	}
}

func TestAnEmbeddedClientIsPartOfItsRegion(t *testing.T) {
	t.Parallel()
	w := rig.Regions(t, "eu", "us")
	eu := w.Weir("eu", memberArgs(t)...)
	o := embedded.Options{Rules: memberRules, Region: "us", StoreTimeout: 3 * time.Second}
	for _, name := range w.Names {
		backend, err := redis.Open(redis.Options{URL: w.URL("us", name)})
		rig.Must(t, err)
		o.Regions = append(o.Regions, embedded.Region{Name: name, Store: backend})
	}
	limiter, err := embedded.New(o)
	rig.Must(t, err)
	defer limiter.Close()
	admitted := admitInTurn(10, eu)
	for range 60 {
		d, err := limiter.Check(context.Background(), client.Request{Attributes: map[string]string{"client": "alice"}})
		if rig.Must(t, err); d.Allowed {
			admitted++
		}
	}
	if admitted != 60 {
		t.Errorf("%d of 60 were admitted", admitted)
	}
}
