package stats

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
)

// A key's first refusal is listed at once, and its repeats as one count every few seconds.
// To bound a flood of keys, each rule has two allowances of entries. The first is for new keys.
// The second, slower one is for repeats, and for new keys that share a value with many
// recent ones: so a tenant with many users, or an address with many names, hides no other.
// A key that shares one is still new if it stands out: it has a rare value for an attribute that has had few,
// as a quiet tenant has beside a noisy one at the same address. Repeats that have least in common go first.
// What neither allowance covers is counted by rule.
const (
	newKeysPerSecond, newKeysAtOnce = 5, 500
	repeatsPerSecond, repeatsAtOnce = 1, 200
	rulesAtFullRate                 = 4 // more rules than this share the rates of that many

	commonAfter = 30 // keys with one value, within commonFor
	rareUpTo    = 3
	commonFor   = time.Minute
	repeatEvery = 5 * time.Second
	forgetAfter = 10 * time.Minute // without a refusal

	maxTracked = 10_000 // keys
	maxListed  = 1000   // between two collections
)

// refusalList decides which refusals are kept in full.
type refusalList struct {
	version func(*rules.Set) Version

	mu       sync.Mutex
	keys     map[uint64]*refusedKey
	rules    map[string]*allowance
	values   map[uint64]int // how many keys were listed with each value lately
	variety  map[uint64]int // how many values each attribute of a rule had among them
	listed   []Refusal
	swept    time.Time
	counting time.Time // since when values has counted
	key      []rules.Attribute
}

type refusedKey struct {
	repeats *Refusal // the first since the key was last listed, with the count of all; or nil
	listed  time.Time
	values  []uint64 // of its key and its address
	crowd   int      // how often those occur among the keys that are due
}

// allowance is what one rule has spent. It is forgotten once all has come back.
type allowance struct {
	newKeys, repeats float64
	unlisted         int64
}

func spend(spent *float64, most float64) bool {
	if *spent+1 > most {
		return false
	}
	*spent++
	return true
}

// add takes the reason as its place in Reasons.
func (l *refusalList) add(d *limiter.Decision, reason int) {
	match, limit := Refuser(d)
	l.mu.Lock()
	defer l.mu.Unlock()
	id := mix(l.identify(d, match, limit), uint64(reason))
	if k := l.keys[id]; k != nil {
		if k.repeats == nil {
			k.repeats = new(l.describe(d, match, limit))
		} else {
			k.repeats.Count++
		}
		return
	}
	a := l.allowanceOf(d.Rule.Name)
	values, hasRoom := l.chargeNewKey(d, match, a)
	if !hasRoom {
		a.unlisted++
		return
	}
	r := l.describe(d, match, limit)
	l.keys[id], l.listed = &refusedKey{listed: r.Time, values: values}, append(l.listed, r)
}

func (l *refusalList) allowanceOf(rule string) *allowance {
	a := l.rules[rule]
	if a == nil {
		a = &allowance{}
		l.rules[rule] = a
	}
	return a
}

var seed = maphash.MakeSeed()

func mix(hash, with uint64) uint64 { return (hash ^ hash>>32 ^ with) * 0x9e3779b97f4a7c15 }

// identify hashes the rule, the key and the limit.
func (l *refusalList) identify(d *limiter.Decision, match int, limit *limiter.Limit) (id uint64) {
	if tier := d.Matches.List[match].Tier; tier != nil {
		id = mix(mix(id, uint64(tier.Size)), uint64(tier.Rate.Count))
	}
	if limit != nil {
		caller := d.Caller(limit)
		return mix(id, binary.LittleEndian.Uint64(caller[:]))
	}
	id = mix(id, maphash.String(seed, d.Rule.Name))
	l.key = appendKey(l.key[:0], d, match)
	for _, part := range l.key {
		id = mix(id, maphash.String(seed, part.Value))
	}
	clear(l.key)
	return id
}

// chargeNewKey charges a new key to one of the rule's allowances, if that has room, and returns the hashes of its values.
func (l *refusalList) chargeNewKey(d *limiter.Decision, match int, a *allowance) ([]uint64, bool) {
	if len(l.listed) >= maxListed || a.newKeys+1 > newKeysAtOnce && a.repeats+1 > repeatsAtOnce {
		return nil, false
	}
	values, names, rule := make([]uint64, 0, 8), make([]uint64, 0, 8), maphash.String(seed, d.Rule.Name)
	common, standsOut := false, false
	l.key = append(d.Matches.AppendCaller(l.key[:0], match), address(d))
	for i, part := range l.key {
		if value := mix(rule, maphash.String(seed, part.Value)); part.Value != "" && !slices.Contains(values, value) {
			name, seen := mix(rule, uint64(i)), l.values[value]
			values, names, common = append(values, value), append(names, name), common || seen >= commonAfter
			standsOut = standsOut || i < len(l.key)-1 && seen < rareUpTo && l.variety[name] < commonAfter
		}
	}
	clear(l.key)
	if common = common && !standsOut; common && !spend(&a.repeats, repeatsAtOnce) || !common && !spend(&a.newKeys, newKeysAtOnce) {
		return nil, false
	}
	for i, value := range values {
		if l.values[value]++; l.values[value] == 1 {
			l.variety[names[i]]++
		}
	}
	return append([]uint64(nil), values...), true
}

func (l *refusalList) describe(d *limiter.Decision, match int, limit *limiter.Limit) Refusal {
	tier, version := d.Matches.List[match].Tier, l.version(d.Set)
	r := Refusal{
		Time: time.UnixMicro(d.Began).Add(d.Waited).UTC(), Count: 1,
		Rule: d.Rule.Name, Reason: string(d.Reason), Key: Key(d, match), Address: show(d, address(d)).Value,
		RuleVersion: version.Number, Checksum: version.Checksum, Degraded: d.Degraded,
		TraceID: traceID(d.Request.Traceparent), RequestID: RequestID(d),
	}
	if tier != nil {
		r.Limit, r.Tier = d.Rule.Describe(tier), tier.Name()
	}
	if d.Rule.Adaptive != nil {
		r.Limit += ", adaptive"
	}
	if limit != nil && limit.Cost != 1 {
		r.Cost = limit.Cost
	}
	return r
}

// traceID takes the trace's id from a W3C traceparent, or returns "".
func traceID(traceparent string) string {
	const start, length = len("00-"), 32
	if len(traceparent) <= start+length || traceparent[start-1] != '-' || traceparent[start+length] != '-' {
		return ""
	}
	id := traceparent[start : start+length]
	if strings.Trim(id, "0123456789abcdef") != "" || strings.Trim(id, "0") == "" {
		return ""
	}
	return strings.Clone(id)
}

// collect returns the refusals since it was last called: each is in the count of a listed
// one, or in a count by rule. Repeats wait for their turn, unless this is the last call.
func (l *refusalList) collect(now time.Time, last bool) (listed []Refusal, unlisted map[string]int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if elapsed := now.Sub(l.swept); elapsed.Abs() >= time.Second || last {
		l.refill(max(elapsed, 0))
		l.listRepeats(now, last)
		l.swept = now
	}
	if now.Sub(l.counting).Abs() >= commonFor {
		l.values, l.variety, l.counting = map[uint64]int{}, map[uint64]int{}, now
	}
	unlisted = map[string]int64{}
	for rule, a := range l.rules {
		if a.unlisted > 0 {
			unlisted[rule], a.unlisted = a.unlisted, 0
		}
		if *a == (allowance{}) {
			delete(l.rules, rule)
		}
	}
	listed, l.listed = l.listed, nil
	return listed, unlisted
}

func (l *refusalList) refill(elapsed time.Duration) {
	seconds := elapsed.Seconds() * rulesAtFullRate / float64(max(len(l.rules), rulesAtFullRate))
	for _, a := range l.rules {
		a.newKeys, a.repeats = max(a.newKeys-seconds*newKeysPerSecond, 0), max(a.repeats-seconds*repeatsPerSecond, 0)
	}
}

// listRepeats serves the keys outside any crowd first, and then those that have waited longest. It forgets idle and surplus ones.
func (l *refusalList) listRepeats(now time.Time, last bool) {
	var due []*refusedKey
	for id, k := range l.keys {
		switch waited := now.Sub(k.listed).Abs(); {
		case len(l.keys) > maxTracked || k.repeats == nil && waited >= forgetAfter:
			l.giveUp(k)
			delete(l.keys, id)
		case k.repeats != nil && (waited >= repeatEvery || last):
			due = append(due, k)
		}
	}
	measureCrowds(due)
	slices.SortFunc(due, func(a, b *refusedKey) int { return cmp.Or(a.crowd-b.crowd, a.listed.Compare(b.listed)) })
	for _, k := range due {
		a := l.allowanceOf(k.repeats.Rule)
		if len(l.listed) < maxListed && (spend(&a.repeats, repeatsAtOnce) || last && spend(&a.newKeys, newKeysAtOnce)) {
			l.listed = append(l.listed, *k.repeats)
			k.repeats, k.listed = nil, now
		} else if last || now.Sub(k.repeats.Time) >= forgetAfter {
			l.giveUp(k)
		}
	}
}

// measureCrowds counts only common values, so that a few keys with one in common still take their turns.
func measureCrowds(keys []*refusedKey) {
	counts := map[uint64]int{}
	for _, k := range keys {
		for _, value := range k.values {
			counts[value]++
		}
	}
	for _, k := range keys {
		k.crowd = 0
		for _, value := range k.values {
			if counts[value] >= commonAfter {
				k.crowd += counts[value]
			}
		}
	}
}

// giveUp moves a key's repeats to its rule's count.
func (l *refusalList) giveUp(k *refusedKey) {
	if k.repeats != nil {
		l.allowanceOf(k.repeats.Rule).unlisted += k.repeats.Count
		k.repeats = nil
	}
}
