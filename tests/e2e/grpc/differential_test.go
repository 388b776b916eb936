//go:build e2e

package grpc_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir-limiter/weir/tests/rig"
)

const (
	configs, callsEach = 60, 120
	shadowCount        = 6       // of every shadow limit and no other, since Weir's statuses leave those out
	ample              = 100_000 // added to a limit, so that no trial reaches it
)

var (
	// Some of these mean something to Weir's other rules, or differ only in letter case.
	keys = []string{"user", "User", "generic_key", "path", "method", "host", "ip", "client", "domain", "masked_remote_address", "httproute/shop/api/rule/0/match/0"}
	// Envoy ratelimit joins keys and values with _, so it would confuse those that hold one.
	values    = []string{"a", "A", "ab", "abc", "b", "/x", "/X/", "GET", "HEAD", "007", "yes", "10.0.0.0/8", "10.1.0.0/16", "2001:db8::1", "2001:db8::2", "a: b, c"}
	wildcards = []string{"*", "a*", "ab*", "/*", "10.*"}
	names     = []string{"one", "two", "Three!"}
	spans     = map[string]time.Duration{"second": time.Second, "minute": time.Minute}
)

type entry struct {
	Key    string   `json:"key"`
	Value  string   `json:"value,omitempty"`
	Limit  *limit   `json:"rate_limit,omitempty"`
	Shadow bool     `json:"shadow_mode,omitempty"`
	Share  bool     `json:"share_threshold,omitempty"`
	Below  []*entry `json:"descriptors,omitempty"`
}

type limit struct {
	Unit      string              `json:"unit,omitempty"`
	Count     int                 `json:"requests_per_unit,omitempty"`
	Unlimited bool                `json:"unlimited,omitempty"`
	Name      string              `json:"name,omitempty"`
	Replaces  []map[string]string `json:"replaces,omitempty"`
}

// trial is a random config in a domain of its own, and the source of its calls.
type trial struct {
	*rand.Rand
	domain string
	units  []string // the shortest first
	top    []*entry
	extra  int // added to every limit
}

func pick[T any](r *trial, from []T) T { return from[r.IntN(len(from))] }

func (r *trial) oneIn(n int) bool { return r.IntN(n) == 0 }

func newTrial(seed uint64, n int) *trial {
	r := &trial{Rand: rand.New(rand.NewPCG(seed, uint64(n))), domain: fmt.Sprintf("d%d", n), units: []string{"minute", "hour", "DAY", "week", "month", "year"}}
	if n%10 == 0 {
		r.units = []string{"second", "minute"}
	}
	r.top = r.level(3)
	return r
}

func (r *trial) level(depth int) (level []*entry) {
	few := []string{pick(r, keys), pick(r, keys)}
	for range 1 + r.IntN(2+depth) {
		e := &entry{Key: pick(r, few), Value: pick(r, []string{"", pick(r, values), pick(r, values[:4]), pick(r, wildcards)})}
		if slices.ContainsFunc(level, func(other *entry) bool { return other.Key == e.Key && other.Value == e.Value }) {
			continue
		}
		if e.Share = strings.HasSuffix(e.Value, "*") && r.oneIn(2); !r.oneIn(5) {
			e.Limit = r.limit()
			if e.Shadow = r.oneIn(8); e.Shadow {
				e.Limit.Count = r.extra + shadowCount
			}
		}
		if depth > 1 && r.oneIn(2) {
			e.Below = r.level(depth - 1)
		}
		level = append(level, e)
	}
	return level
}

func (r *trial) limit() *limit {
	l := &limit{Unit: pick(r, r.units), Count: r.extra + pick(r, []int{0, 1, 2, 3, 5, 9, 14, 30})}
	if r.oneIn(8) {
		l = &limit{Unlimited: true}
	}
	if r.oneIn(2) {
		l.Name = pick(r, names)
	}
	if other := pick(r, names); other != l.Name && r.oneIn(4) {
		l.Replaces = []map[string]string{{"name": other}}
	}
	return l
}

// descriptor mostly follows the config, and now and then strays from it, stops short or goes too far.
func (r *trial) descriptor() *common.RateLimitDescriptor {
	d, spelled := &common.RateLimitDescriptor{}, r.domain
	for level := r.top; len(d.Entries) == 0 || len(level) > 0 && !r.oneIn(3) || r.oneIn(30); {
		e := &entry{Key: pick(r, keys)}
		if len(level) > 0 && !r.oneIn(30) {
			e = pick(r, level)
		}
		value := e.Value
		if prefix, open := strings.CutSuffix(value, "*"); open {
			value = prefix + pick(r, []string{"", "b", "bc"})
		} else if value == "" || r.oneIn(8) {
			value = pick(r, []string{pick(r, values), pick(r, values[:4]), "10.1.2.3/32", ""})
		}
		d.Entries, level = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: e.Key, Value: value}), e.Below
		spelled += " " + e.Key + " " + value
	}
	if r.oneIn(4) {
		d.HitsAddend = wrapperspb.UInt64(pick(r, []uint64{0, 0, 1, 2, 4, 20}))
	}
	if sum := crc32.ChecksumIEEE([]byte(spelled)); sum%12 == 0 { // like a customer's plan, it is the same in every call
		d.Limit = &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: uint32(r.extra) + sum/12%5, Unit: envoytype.RateLimitUnit(2 + sum/60%5)}
	}
	return d
}

func (r *trial) call() *rls.RateLimitRequest {
	call := &rls.RateLimitRequest{Domain: r.domain, HitsAddend: pick(r, []uint32{0, 0, 0, 1, 2, 3})}
	for range 1 + r.IntN(4) {
		call.Descriptors = append(call.Descriptors, r.descriptor())
	}
	return call
}

// pair is the two services, and a tally of what was compared.
type pair struct {
	t           *testing.T
	envoy, weir rls.RateLimitServiceClient
	tally       map[string]int
}

func (p *pair) ask(service rls.RateLimitServiceClient, call *rls.RateLimitRequest) *rls.RateLimitResponse {
	response, err := service.ShouldRateLimit(metadata.AppendToOutgoingContext(p.t.Context(), "x-weir-key", apiKey), call, grpc.WaitForReady(true))
	rig.Must(p.t, err)
	return response
}

// run returns the first difference. It stops when one of the config's windows ends, since the two see that at different moments.
func (p *pair) run(r *trial) error {
	window := func() time.Time { return time.Now().Truncate(spans[r.units[0]]) }
	began := window()
	for i := range callsEach {
		call := r.call()
		if err := p.compare(call); !window().Equal(began) {
			break
		} else if err != nil {
			return fmt.Errorf("call %d, %v: %w", i, call, err)
		}
		p.tally["calls"]++
	}
	return nil
}

func (p *pair) compare(call *rls.RateLimitRequest) error {
	want, got := p.ask(p.envoy, call), p.ask(p.weir, call)
	differ := func(how string) error {
		return fmt.Errorf("%s\nEnvoy: %v\n Weir: %v", how, want.Statuses, got.Statuses)
	}
	if got.OverallCode != want.OverallCode || len(got.Statuses) != len(want.Statuses) {
		return differ("the overall codes differ")
	}
	var hits uint64
	for i, d := range call.Descriptors {
		hits += max(d.HitsAddend.GetValue(), uint64(call.HitsAddend), 1)
		theirs, ours := want.Statuses[i].CurrentLimit, got.Statuses[i].CurrentLimit
		if theirs.GetRequestsPerUnit()%ample == shadowCount {
			theirs = nil
		}
		// Descriptors that share a counter all show what Weir has left after the last of them.
		sameLeft := func(s *rls.RateLimitResponse_DescriptorStatus) bool {
			return s.LimitRemaining == got.Statuses[i].LimitRemaining
		}
		switch p.tally[want.Statuses[i].Code.String()]++; {
		case got.Statuses[i].Code != want.Statuses[i].Code:
			return differ(fmt.Sprint("the verdicts differ for descriptor ", i))
		case ours.GetRequestsPerUnit() != theirs.GetRequestsPerUnit() || ours.GetUnit() != theirs.GetUnit():
			return differ(fmt.Sprint("the limits differ for descriptor ", i))
		case ours != nil && want.OverallCode == rls.RateLimitResponse_OK && !slices.ContainsFunc(want.Statuses[i:], sameLeft):
			return differ(fmt.Sprint("what remains differs for descriptor ", i))
		}
	}
	for i, s := range got.Statuses {
		if got.OverallCode != rls.RateLimitResponse_OK && s.Code == rls.RateLimitResponse_OK && s.CurrentLimit != nil {
			if err := p.catchUp(call.Domain, call.Descriptors[i], hits); err != nil {
				return differ(err.Error())
			}
		}
	}
	return nil
}

// catchUp undoes the one difference that is allowed: a refused call spends nothing on Weir's other limits.
func (p *pair) catchUp(domain string, d *common.RateLimitDescriptor, most uint64) error {
	spend := func(service rls.RateLimitServiceClient, hits uint64) *rls.RateLimitResponse_DescriptorStatus {
		alone := &common.RateLimitDescriptor{Entries: d.Entries, Limit: d.Limit, HitsAddend: wrapperspb.UInt64(hits)}
		return p.ask(service, &rls.RateLimitRequest{Domain: domain, Descriptors: []*common.RateLimitDescriptor{alone}}).Statuses[0]
	}
	want, got := spend(p.envoy, 0), spend(p.weir, 0)
	behind := uint64(got.LimitRemaining - want.LimitRemaining)
	if got.Code != want.Code || behind > most {
		return fmt.Errorf("afterwards Envoy has %v, and Weir %v", want, got)
	}
	if behind > 0 {
		p.tally["not spent"]++
		spend(p.weir, behind)
	}
	return nil
}

// RAPID_SEED picks other configs and calls, and 0 picks new ones.
func seedOf(t *testing.T) uint64 {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("RAPID_SEED"), "1"), 10, 64)
	rig.Must(t, err)
	return cmp.Or(seed, rand.Uint64())
}

// load starts Envoy ratelimit with the trials' configs, and imports them.
func load(t *testing.T, redis string, trials []*trial) (envoy *rig.RatelimitServer, files map[string]string, imported string) {
	files = map[string]string{}
	for _, r := range trials {
		text, err := json.MarshalIndent(map[string]any{"domain": r.domain, "descriptors": r.top}, "", " ")
		rig.Must(t, err)
		files[r.domain+".yaml"] = string(text)
	}
	envoy = rig.Ratelimit(t, redis, files)
	var complaints strings.Builder
	command := exec.Command(rig.Build(t, "./functions/weir"), "import", "envoy", envoy.Configs)
	command.Stderr = &complaints
	text, err := command.Output()
	if err != nil {
		t.Fatal(err, complaints.String())
	}
	return envoy, files, string(text)
}

func TestImportedRulesGiveEnvoyRatelimitsVerdicts(t *testing.T) {
	seed, redis := seedOf(t), rig.Redis(t)
	var trials []*trial
	for n := range 3 * configs {
		trials = append(trials, newTrial(seed, n))
	}
	envoy, files, imported := load(t, redis.Addr, trials)
	beside := func(t *testing.T, rules string, args ...string) *pair {
		return &pair{t, dial(t, envoy.GRPC), start(t, rules, args...).client, map[string]int{}}
	}
	for i, store := range []string{"memory://", redis.URL} {
		t.Run(strings.Split(store, ":")[0], func(t *testing.T) {
			p := beside(t, imported, "--store", store, "--store-timeout", "20s")
			for _, r := range trials[i*configs:][:configs] {
				if err := p.run(r); err != nil {
					t.Fatalf("seed %d: %v\n%s", seed, err, files[r.domain+".yaml"])
				}
			}
			if t.Log(p.tally); min(p.tally["OK"], p.tally["OVER_LIMIT"], p.tally["not spent"]) < configs {
				t.Error("too little was compared")
			}
		})
	}
	t.Run("rules that lack their unless are noticed", func(t *testing.T) {
		p := beside(t, regexp.MustCompile(`(?m)^    unless: .*\n`).ReplaceAllString(imported, ""))
		if !slices.ContainsFunc(trials[2*configs:], func(r *trial) bool { return p.run(r) != nil }) {
			t.Error("no difference was found")
		}
	})
}

// edit gives some entries another value, limit or mode, removes some, and adds some beside them.
func (r *trial) edit(level []*entry) (edited []*entry) {
	add := func(e entry) {
		if !slices.ContainsFunc(edited, func(other *entry) bool { return other.Key == e.Key && other.Value == e.Value }) {
			e.Share, e.Below = e.Share && strings.HasSuffix(e.Value, "*"), r.edit(e.Below)
			edited = append(edited, &e)
		}
	}
	for _, old := range level {
		changed := *old
		if changed.Limit, changed.Shadow = r.limit(), r.oneIn(8); changed.Shadow {
			changed.Limit.Count = r.extra + shadowCount
		}
		if r.oneIn(2) {
			changed.Value, changed.Share = pick(r, []string{"", pick(r, values[:4]), pick(r, wildcards)}), r.oneIn(2)
		}
		if r.oneIn(2) {
			add(changed)
		}
		if !r.oneIn(6) {
			add(*old)
		}
	}
	return edited
}

// Each version of the configs has its own two services, on one Redis, and the calls go back and forth between
// the versions. No limit is reached, since past one only Envoy ratelimit goes on counting.
func TestCountsSurviveEditsAsInEnvoyRatelimit(t *testing.T) {
	const versions, rounds = 3, 40
	seed, redis := seedOf(t), rig.Redis(t)
	units := []string{"hour", "year"}
	if (time.Now().Unix()+3600)%(365*86_400) < 2*3600 { // Envoy ratelimit confuses two windows that begin together
		units = units[:1]
	}
	var trials []*trial
	for n := range configs {
		r := newTrial(seed, n)
		r.extra, r.units = ample, units
		r.top = r.level(3)
		trials = append(trials, r)
	}
	var pairs []*pair
	var texts []map[string]string
	for range versions {
		envoy, files, imported := load(t, redis.Addr, trials)
		weir := start(t, imported, "--store", redis.URL, "--store-timeout", "20s")
		pairs, texts = append(pairs, &pair{t, dial(t, envoy.GRPC), weir.client, map[string]int{}}), append(texts, files)
		for _, r := range trials {
			r.top = r.edit(r.top)
		}
	}
	for _, r := range trials {
		file, began := r.domain+".yaml", time.Now().Truncate(time.Hour)
		for i := range rounds {
			var config struct{ Descriptors []*entry }
			rig.Must(t, json.Unmarshal([]byte(texts[i%versions][file]), &config))
			r.top = config.Descriptors
			call := r.call()
			for _, d := range call.Descriptors {
				if d.Limit != nil {
					d.Limit.Unit = envoytype.RateLimitUnit_HOUR
				}
			}
			for version, p := range pairs {
				if err := p.compare(call); err != nil && time.Now().Truncate(time.Hour).Equal(began) {
					t.Fatalf("seed %d, version %d, %v: %v\n%s", seed, version, call, err, texts[version][file])
				}
			}
		}
	}
}
