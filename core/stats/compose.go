package stats

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/rules"
)

const rulesAlwaysShown = 100 // later ones only if they have something to show

// View returns the fleet's statistics.
func (a *Aggregator) View(ctx context.Context) View { return a.view(ctx, "") }

// RegionView is View for one region, or for all if the name is "". Its error wraps ErrNoRegion.
func (a *Aggregator) RegionView(ctx context.Context, region string) (View, error) {
	if err := a.checkRegion(region); err != nil {
		return View{}, err
	}
	return a.view(ctx, region), nil
}

func (a *Aggregator) view(ctx context.Context, region string) View {
	f, set, now := a.snapshot(ctx, region), a.Rules().Set, wallClock()
	// The live curves end with the last step that every instance has had time to report.
	reported := now.Add(-a.every - 2*collectEvery - time.Duration(liveGrid.step)*time.Second)
	v := View{
		At: now, Partial: f.partial, Store: a.Store, Region: region, Regions: a.regions(),
		Live: liveGrid.axis(reported), History: historyGrid.axis(now), KeysSince: keysGrid.axis(now).Start,
		All: noTraffic(), Rules: make([]RuleTraffic, len(set.Rules)), Instances: []Instance{},
	}
	traffic := map[string]*Traffic{allRules: &v.All}
	for i, rule := range set.Rules {
		v.Rules[i] = RuleTraffic{Rule: rule.Name, Traffic: noTraffic()}
		traffic[rule.Name] = &v.Rules[i].Traffic
	}
	v.addDay(f.day, traffic)
	v.addKeys(f.reports, set)
	// Sorted so that the newest report of an adaptive rate wins.
	slices.SortFunc(f.reports, func(x, y *report) int { return x.Instance.Seen.Compare(y.Instance.Seen) })
	for _, s := range f.reports {
		v.Live.each(s.Live, traffic, func(t *Traffic, point int, counts sums) { t.Live.add(v.Live, point, counts) })
		if s.heldAt(now) {
			v.addInstance(s, set, a.instance.ID)
		}
	}
	slices.SortFunc(v.Instances, func(a, b Instance) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID)) })
	always := min(len(v.Rules), rulesAlwaysShown)
	v.Rules = v.Rules[:always+len(slices.DeleteFunc(v.Rules[always:], RuleTraffic.idle))]
	return v
}

func (r RuleTraffic) idle() bool {
	live := len(r.Live.Allowed) + len(r.Live.Refused) + len(r.Live.WouldRefuse)
	return r.Totals == Counts{} && live == 0 && r.Waiting == 0 && r.Rate == nil
}

func noTraffic() Traffic {
	none := Curves{Allowed: []int64{}, Refused: []int64{}, WouldRefuse: []int64{}}
	return Traffic{Live: none, History: none}
}

func (v *View) addDay(day []timeline[sums], traffic map[string]*Traffic) {
	totals := map[*Traffic]sums{}
	for _, part := range day {
		v.History.each(part, traffic, func(t *Traffic, point int, counts sums) {
			t.History.add(v.History, point, counts)
			totals[t] = totals[t].plus(counts)
		})
	}
	for t, total := range totals {
		t.Totals = total.counts()
	}
}

func (v *View) addKeys(reports []*report, set *rules.Set) {
	keys := map[string]keySums{}
	for _, s := range reports {
		addValues(keys, s.Keys.sum(v.KeysSince.Unix()))
	}
	list := func(rank func(keySums) int64) []KeyCount {
		counts := []KeyCount{}
		for _, label := range highest(keys, len(keys), rank) {
			if rule, key := readLabel(label); set.Rule(rule) != nil {
				counts = append(counts, KeyCount{Rule: rule, Key: key, Requests: keys[label].requests(), Refused: keys[label].refusals()})
			}
			if len(counts) == keysShown {
				break
			}
		}
		return counts
	}
	v.HotKeys, v.RefusedKeys = list(keySums.requests), list(keySums.refusals)
}

func (v *View) addInstance(s *report, set *rules.Set, self string) {
	instance := s.Instance
	instance.Self = instance.ID == self
	v.Instances = append(v.Instances, instance)
	for name, waiting := range s.Waiting {
		if v.All.Waiting += waiting; set.Rule(name) != nil {
			v.Rules[set.Rule(name).Index].Waiting += waiting
		}
	}
	for name, rate := range s.Rates {
		if rule := set.Rule(name); rule != nil && rule.Adaptive != nil {
			v.Rules[rule.Index].Rate = &rate
		}
	}
}

// each visits the counts that lie on the axis and belong to a rule in force.
func (a Axis) each(t timeline[sums], traffic map[string]*Traffic, visit func(t *Traffic, point int, counts sums)) {
	for at, step := range t {
		point := int((at - a.Start.Unix()) / a.StepSeconds)
		if point < 0 || point >= a.Points {
			continue
		}
		for name, counts := range step {
			if traffic[name] != nil {
				visit(traffic[name], point, counts)
			}
		}
	}
}

func (c *Curves) add(axis Axis, point int, counts sums) {
	add := func(curve *[]int64, n int64) {
		if n == 0 {
			return
		}
		if len(*curve) == 0 {
			*curve = make([]int64, axis.Points)
		}
		(*curve)[point] += n
	}
	add(&c.Allowed, counts[allowed])
	add(&c.Refused, counts[refused])
	add(&c.WouldRefuse, counts[wouldRefuse])
}
