package admin

import (
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/core/blocks"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/rules"
)

type listedBlock struct {
	IP    string    `json:"ip"`
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	Rule  string    `json:"rule,omitempty"` // if it is written there
}

type blockPage struct {
	Blocks []listedBlock `json:"blocks"`
	Total  int           `json:"total"`
	Next   string        `json:"next,omitempty"`
}

func (a *api) listBlocks(ctx *fasthttp.RequestCtx) error {
	query, limit, err := readQuery(ctx, "ip")
	if err != nil {
		return err
	}
	e, given := a.latest(), map[string]netip.Prefix{}
	a.refreshBlocks()
	for name, text := range query {
		networks, err := a.reveal(e, addresses{text}).networks()
		if err != nil {
			return malformed("in %s, %w", name, err)
		}
		given[name] = networks[0]
	}
	page, filter, after := blockPage{Blocks: []listedBlock{}}, given["ip"], given["after"]
	for b := range a.allBlocks(e) {
		if filter.IsValid() && !filter.Overlaps(b.Network) {
			continue
		}
		switch page.Total++; {
		case blocks.Compare(b.Network, after) <= 0:
		case len(page.Blocks) == limit:
			page.Next = page.Blocks[limit-1].IP
		case b.Since.IsZero():
			page.Blocks = append(page.Blocks, listedBlock{IP: show(e.Set, b.Network), Rule: rules.BlockRule})
		default:
			page.Blocks = append(page.Blocks, listedBlock{IP: show(e.Set, b.Network), Since: b.Since, Until: b.Until})
		}
	}
	return reply(ctx, page)
}

// allBlocks yields the list's blocks and the rule's, in order. The rule's have no times.
func (a *api) allBlocks(e *rulebook.Edition) iter.Seq[blocks.Block] {
	return func(yield func(blocks.Block) bool) {
		written, enforced := a.blockRule.of(e)
		if !enforced {
			written = nil
		}
		all := slices.Values([]blocks.Block{})
		if a.Blocks != nil {
			all = a.Blocks.All()
		}
		for b := range all {
			twin := false
			for ; len(written) > 0 && blocks.Compare(written[0], b.Network) <= 0; written = written[1:] {
				if twin = written[0] == b.Network; !yield(blocks.Block{Network: written[0]}) {
					return
				}
			}
			if !twin && !yield(b) {
				return
			}
		}
		for _, network := range written {
			if !yield(blocks.Block{Network: network}) {
				return
			}
		}
	}
}

// reveal replaces the fingerprints of blocked addresses, which is how they are listed when ip is secret.
func (a *api) reveal(e *rulebook.Edition, given addresses) addresses {
	places := map[string]int{}
	given = slices.Compact(slices.Sorted(slices.Values(given)))
	for i, text := range given {
		if rules.IsFingerprint(text) {
			places[text] = i
		}
	}
	if len(places) > 0 {
		for b := range a.allBlocks(e) {
			if i, wanted := places[show(e.Set, b.Network)]; wanted {
				given[i] = spell(b.Network)
			}
		}
	}
	return given
}

// refreshBlocks lets a caller read its own block or override through any instance, as latest does.
func (a *api) refreshBlocks() {
	if a.Blocks != nil {
		a.refresh(a.Blocks.Refresh)
	}
}
