package rules

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/core/store"
)

// family tells the counters of one rule or override from all others. Stores keep a counter under a hash
// of its family and its key's values, so a change to what goes into either forgets them all.
type family [8]byte

func (r *Rule) spelledPeriod() string {
	switch rate := r.Base.Rate; {
	case !r.Algorithm.isWindow():
		return ""
	case r.Algorithm == FixedWindow && rate.calendar > day:
		return fmt.Sprint("calendar ", rate.Period.Microseconds())
	default:
		return fmt.Sprint(rate.Period.Microseconds())
	}
}

// counterName is what the rule's counters are kept under. No rule has a name like one that is shared.
func (r *Rule) counterName() string {
	if r.CountsAs == nil {
		return r.FirstName()
	}
	return fmt.Sprintf("%q %q", r.CountsAs, r.Descriptor)
}

// familyOf names the rule's counters, or with a scope those of some of its overrides.
func (r *Rule) familyOf(scope string) family {
	// No part can hold a line break, so the joined text is unambiguous.
	parts := append([]string{r.counterName(), string(r.Algorithm), r.spelledPeriod()}, r.spelledKey()...)
	if scope != "" {
		parts = append(parts, "", scope)
	}
	if r.Regions == store.EachRegion { // a share of a limit is no region's own count
		parts = append(parts, "", "", "region")
	}
	return hashFamily(parts)
}

func hashFamily(parts []string) family {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return family(sum[:])
}

// scope spells what gives an override counters of its own, or is empty if it uses the rule's.
//
// One key's requests can fall under several tiers at once, and must not refill or use up each
// other's limit. So a bucket has a counter for each tier, unless the key alone picks the tier for
// good. Windows and slots hold usage, which must follow a customer to another plan. They are
// split only by what the request is: its method, host or path.
func (d *draft) scope(override object) string {
	bucket := d.Algorithm.isBucket()
	var parts []string
	if bucket && override["until"] != nil {
		parts = append(parts, "until")
	}
	if override["match"] == nil {
		return strings.Join(parts, " ")
	}
	for _, f := range override["match"].Value.Fields {
		name := folded(f.Name)
		if d.keyFixes(name) || !bucket && name != "method" && name != "host" && name != "path" {
			continue
		}
		values := []string{f.Value.Text}
		if f.Value.Kind == List {
			values = nil
			for _, item := range f.Value.Items {
				values = append(values, item.Text)
			}
		}
		slices.Sort(values)
		parts = append(parts, fmt.Sprintf("%s=%q", name, values))
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

// AppendIdentity appends what tells List[i]'s counter from every other: its family, then
// each value of the key after its length.
func (m *Matches) AppendIdentity(dst []byte, i int) []byte {
	return m.AppendIdentityAt(dst, i, m.List[i].Tier)
}

// AppendIdentityAt is AppendIdentity for the counter that another tier of the same rule uses.
func (m *Matches) AppendIdentityAt(dst []byte, i int, tier *Tier) []byte {
	return AppendIdentity(dst, tier.Family(), m.key(i))
}

// Family is what the identities of the tier's counters start with. Do not change it.
func (t *Tier) Family() []byte { return t.family[:] }

// AppendIdentity appends the identity of the family's counter for these values.
func AppendIdentity(dst, family []byte, values []string) []byte {
	dst = append(dst, family...)
	for _, text := range values {
		dst = append(binary.AppendUvarint(dst, uint64(len(text))), text...)
	}
	return dst
}

// Scopes returns one tier for each counter that a key can have under the rule.
func (r *Rule) Scopes() []*Tier {
	tiers, listed := []*Tier{r.Base}, map[family]bool{r.Base.family: true}
	for _, o := range r.Overrides {
		if !listed[o.Tier.family] {
			tiers, listed[o.Tier.family] = append(tiers, o.Tier), true
		}
	}
	return tiers
}

// AppendSharer appends what tells the request from the others that share List[i]'s counter fairly.
func (m *Matches) AppendSharer(dst []byte, i int) []byte {
	return AppendIdentity(dst, nil, m.sharer(i))
}

// AppendBanIdentity appends what tells the ban of List[i]'s key from every other.
func (m *Matches) AppendBanIdentity(dst []byte, i int) []byte {
	return AppendIdentity(dst, m.List[i].Rule.Ban.family[:], m.key(i))
}

// banFamily leaves out how the rule counts, so that bans outlive an edit of that.
func (r *Rule) banFamily() family {
	kind := "ban"
	if r.Mode == Shadow {
		kind = "shadow ban"
	}
	return hashFamily(append([]string{r.FirstName(), kind, ""}, r.spelledKey()...))
}
