package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/blocks"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/rules"
)

// maxNamed is how many addresses of one call the audit trail names.
const maxNamed = 40

// blocked is the answer to a block or an unblock. Saved names the rules in force.
type blocked struct {
	*Saved
	Changed int `json:"changed"`
}

func (a *api) block(ctx *fasthttp.RequestCtx) error {
	var body struct {
		IP  addresses
		For *string
	}
	if err := readJSON(ctx, &body, `{"ip": "203.0.113.7", "for": "1h"}`); err != nil {
		return err
	}
	networks, err := body.IP.networks()
	if err != nil {
		return err
	}
	if err := wideBlocks(networks); err != nil && isCareful(ctx) {
		return err
	}
	e, until := a.latest(), time.Time{}
	change := audit.Entry{Action: audit.Block, What: "Block " + nameAll(e.Set, networks)}
	if body.For != nil {
		if until, err = endAfter(time.Now(), *body.For); err != nil {
			return err
		}
		change.What += " until " + until.Format(time.RFC3339)
	}
	answer := blocked{Saved: savedAs(e)}
	switch {
	case a.Blocks == nil:
		return fail(fasthttp.StatusConflict, "these instances share no documents, so a block would bind only this one. Add a rule with action: block to each one's rule file")
	case !a.Upgrading():
		answer.Changed, err = a.changeList(ctx, e, change, func() (int, error) { return a.Blocks.Block(networks, until) })
	case body.For != nil:
		return notWhileUpgrading(`a block with "for"`)
	case a.Book.File() != "":
		return notWhileUpgrading("a block beside a rule file")
	default: // an earlier release sees only the rules, and the list keeps the block when they are replaced
		if answer.Saved, answer.Changed, err = a.blockInRule(ctx, change, networks); err == nil {
			_, err = a.Blocks.Block(networks, until)
			err = listFailure(err)
		}
	}
	if err != nil {
		return err
	}
	return answer.reply(ctx, answer)
}

func (a *api) unblock(ctx *fasthttp.RequestCtx) error {
	var body struct{ IP addresses }
	if err := readJSON(ctx, &body, `{"ip": "203.0.113.7"}`); err != nil {
		return err
	}
	e := a.latest()
	a.refreshBlocks()
	networks, err := a.reveal(e, body.IP).networks()
	if err != nil {
		return err
	}
	listed, _ := a.blockRule.of(e)
	inRule := slices.DeleteFunc(slices.Clone(networks), func(network netip.Prefix) bool { return !holds(listed, network) })
	answer := blocked{Saved: savedAs(e)}
	if len(inRule) > 0 {
		if answer.Saved, err = a.unblockInRule(ctx, audit.Entry{Action: audit.Unblock, What: "Unblock " + nameAll(e.Set, inRule)}, inRule); err != nil {
			return err
		}
	}
	change := audit.Entry{Action: audit.Unblock, What: "Unblock " + nameAll(e.Set, networks)}
	if a.Blocks != nil {
		if answer.Changed, err = a.changeList(ctx, e, change, func() (int, error) { return a.Blocks.Unblock(networks) }); err != nil {
			return err
		}
	}
	if answer.Changed = min(answer.Changed+len(inRule), len(networks)); answer.Changed == 0 {
		return fail(fasthttp.StatusNotFound, "no block names %s. GET blocks?ip= shows any network that holds an address. A ban is no block: POST key/reset ends one", nameAll(e.Set, networks))
	}
	return answer.reply(ctx, answer)
}

func (a *api) changeList(ctx *fasthttp.RequestCtx, e *rulebook.Edition, change audit.Entry, carryOut func() (int, error)) (changed int, err error) {
	if err := checkTag(ctx, e); err != nil {
		return 0, err
	}
	if changed, err = carryOut(); changed > 0 {
		a.record(ctx, change)
	}
	return changed, listFailure(err)
}

func listFailure(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, blocks.ErrFull):
		return failure{fasthttp.StatusRequestEntityTooLarge, err}
	case errors.Is(err, blocks.ErrUnshared):
		return failure{fasthttp.StatusServiceUnavailable, err}
	case errors.Is(err, documents.ErrUnreadable):
		return failure{fasthttp.StatusConflict, err}
	}
	return fail(fasthttp.StatusServiceUnavailable, "the store did not answer, so nothing was saved: %w", err)
}

// addresses is one address or network, or a list of them.
type addresses []string

func (list *addresses) UnmarshalJSON(text []byte) error {
	if text[0] != '[' {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	if json.Unmarshal(text, (*[]string)(list)) != nil {
		return errors.New(`"ip" must be a string, or a list of strings`)
	}
	return nil
}

func (list addresses) networks() ([]netip.Prefix, error) {
	if len(list) == 0 {
		return nil, malformed(`name an address or a list of them, as in {"ip": "203.0.113.7"}`)
	}
	networks := make([]netip.Prefix, len(list))
	for i, text := range list {
		network := parseNetwork(text)
		if !network.IsValid() {
			return nil, malformed("the ip must be an address or a CIDR, such as 203.0.113.7 or 203.0.113.0/24, not %.60q", text)
		} else if networks[i] = network.Masked(); networks[i] != network {
			return nil, malformed("%v has bits set past its length: write %v for the network, or %v for the one address", network, networks[i], network.Addr())
		}
	}
	return ordered(networks), nil
}

// parseNetwork reads an address or a CIDR as a check's ip would meet it. It gives the zero Prefix for any other text.
func parseNetwork(text string) netip.Prefix {
	if network, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
		address := network.Addr().Unmap()
		return netip.PrefixFrom(address, network.Bits()-network.Addr().BitLen()+address.BitLen())
	}
	address, _ := rules.ParseAddress(strings.TrimSpace(text))
	return netip.PrefixFrom(address, address.BitLen())
}

func spell(network netip.Prefix) string {
	if network.IsSingleIP() {
		return network.Addr().String()
	}
	return network.String()
}

func show(set *rules.Set, network netip.Prefix) string { return set.Show("ip", spell(network)) }

func nameAll(set *rules.Set, networks []netip.Prefix) string {
	var names []string
	for _, network := range networks[:min(len(networks), maxNamed)] {
		names = append(names, show(set, network))
	}
	if more := len(networks) - maxNamed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}
