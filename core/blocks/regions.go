package blocks

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// moving is a document, and a stored format. It is set while a store's base may have entries from
// another region that the head does not tell of, so that any copier can finish the move.
type moving struct {
	Moving bool `json:"moving"`
}

// copier merges one region's list into another's.
type copier struct {
	list         *List
	from, to     documents.Client
	theirs, ours *documents.Document[head]
	recent       table  // of theirs, as last merged
	base         string // likewise
}

func (l *List) copier(from, to documents.Client) documents.Copy {
	c := &copier{list: l, from: from, to: to, theirs: documents.Open[head](from, kind, headName), ours: documents.Open[head](to, kind, headName)}
	return func(ctx context.Context, pass documents.Pass) error {
		for {
			if err := c.copy(ctx, pass); !errors.Is(err, store.ErrConflict) || ctx.Err() != nil {
				return err
			}
		}
	}
}

func (c *copier) copy(ctx context.Context, pass documents.Pass) (err error) {
	if err := documents.ReadAll(ctx, c.theirs, c.ours); err != nil || c.theirs.Value == nil {
		return err
	}
	theirs, ours := *c.theirs.Value, *cmp.Or(c.ours.Value, new(head))
	offered, held := theirs.Recent.newsTo(c.recent), ours.Recent
	whole := pass.Thorough && theirs.Base != c.base
	flag := documents.Open[moving](c.to, kind, headName+".moving")
	if whole {
		if offered, err = entriesOf(ctx, c.from, theirs); err == nil {
			err = documents.ReadAll(ctx, flag)
		}
	}
	if err == nil && (whole || pass.ApartSince != 0 && len(offered) > 0) {
		held, err = entriesOf(ctx, c.to, ours)
	}
	if err != nil {
		return err
	}
	now, offered := store.Now(), offered.lengthened(held)
	news := slices.DeleteFunc(offered.newsTo(held), func(e entry) bool { return e.keep <= now && held.find(e.subject).keep <= now })
	c.list.tellOfConflicts(ctx, offered, held, pass.ApartSince)
	switch recent := merge(ours.Recent, news); {
	case len(news) > 0 && len(recent) > maxRecent || flag.Value != nil && flag.Value.Moving:
		err = c.moveToBase(ctx, recent, flag)
	case len(news) > 0:
		err = c.ours.Write(ctx, &head{Base: ours.Base, Recent: recent})
	}
	if err == nil {
		if c.recent = theirs.Recent; whole {
			c.base = theirs.Base
		}
	}
	return err
}

// lengthened keeps a block from shortening an earlier one that its region had not heard of.
func (t table) lengthened(other table) table {
	t = slices.Clone(t)
	for i, earlier := range t {
		later := other.find(earlier.subject)
		if earlier.outweighs(later) {
			earlier, later = later, earlier
		}
		if later.onlyAdds() && earlier.until > later.until {
			t[i] = entry{later.subject, later.at, earlier.until, earlier.keep}
		}
	}
	return t
}

func entriesOf(ctx context.Context, client documents.Client, h head) (table, error) {
	if h.Base == "" {
		return h.Recent, nil
	}
	base, _, err := visitParts(ctx, client, nil)
	return merge(base, h.Recent), err
}

func (c *copier) moveToBase(ctx context.Context, recent table, flag *documents.Document[moving]) error {
	if err := documents.ReadAll(ctx, flag); err != nil {
		return err
	} else if err := flag.Write(ctx, &moving{true}); err != nil {
		return err
	}
	parts, now := split(recent), store.Now()
	if _, _, err := visitParts(ctx, c.to, func(i int, stored table) table { return needed(stored, parts[i], now) }); err != nil {
		return err
	}
	for { // the instances may have added to the head meanwhile
		held := cmp.Or(c.ours.Value, new(head)).Recent
		err := c.ours.Write(ctx, &head{Base: rand.Text(), Recent: held.newsTo(recent)})
		if err == nil {
			break
		} else if errors.Is(err, store.ErrConflict) {
			err = documents.ReadAll(ctx, c.ours)
		}
		if err != nil {
			return err
		}
	}
	if err := flag.Write(ctx, &moving{}); !errors.Is(err, store.ErrConflict) { // another copier's move is under way
		return err
	}
	return nil
}

// tellOfConflicts names each change that gives way to another, if both were made while the regions were apart.
func (l *List) tellOfConflicts(ctx context.Context, a, b table, apartSince int64) {
	if apartSince == 0 {
		return
	}
	var lost []audit.Entry
	now := store.Now()
	for _, loser := range a {
		winner := b.find(loser.subject)
		if loser.outweighs(winner) {
			winner, loser = loser, winner
		}
		covered := loser.onlyAdds() && loser.until <= winner.until
		if loser.at > apartSince && !covered && max(loser.until, now) != max(winner.until, now) {
			what := fmt.Sprintf("The change of %s to %s gave way to a later one from another region, to %s", l.name(loser.subject), loser.effect(), winner.effect())
			lost = append(lost, audit.Conflicting(loser.at, loser.network.String()+loser.sealed(), what))
		}
	}
	l.options.OnConflict(ctx, lost)
}

func (s subject) sealed() string {
	if s.isOverride() {
		return s.override.Value()
	}
	return ""
}

// name shows no secret.
func (l *List) name(s subject) string {
	if !s.isOverride() {
		text := s.network.String()
		if s.network.IsSingleIP() {
			text = s.network.Addr().String()
		}
		return "the block of " + l.options.Rules().Show("ip", text)
	} else if t, err := rules.OpenTemporary(s.sealed()); err == nil {
		return "an override of the rule " + t.Rule
	}
	return "an override"
}

func (e entry) effect() string {
	switch e.until {
	case lifted:
		return "end it"
	case forever:
		return "last for good"
	}
	return "last until " + time.UnixMicro(e.until).UTC().Format(time.RFC3339)
}
