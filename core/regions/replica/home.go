package replica

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
)

// Home is the member whose store this instance uses now.
func (r *Replica) Home() Member {
	v, all := r.options.View(), r.Members()
	own, isMember := first(all, func(m Member) bool { return m.Name == v.Own.Name })
	usable := func(m Member) bool { return m.state.Whole && m.Away == nil }
	if isMember && usable(own) {
		return own
	} else if other, found := first(all, usable); found {
		return other
	} else if isMember && (v.Members[own.ID].Joined == 0 || r.watches[own.Name].wasWhole.Load()) {
		return own
	} else if oldest, found := first(all, func(m Member) bool { return m.Backend != nil }); found {
		return oldest // a newcomer's empty store must not pass for the fleet's
	}
	return Member{Region: v.Own, ID: -1, state: new(state)}
}

// AtWholeHome reports whether there are several regions, and the home has been filled.
func (r *Replica) AtWholeHome() bool { return r.Several() && r.Home().Whole() }

// Documents returns the way to the home's documents.
func (r *Replica) Documents() documents.Client { return r.client(r.Home) }

// Local returns the way to documents that stay in this instance's region. Until that is a member, they are the home's.
func (r *Replica) Local() documents.Client {
	return r.client(func() Member {
		if own, isMember := r.member(r.Name()); isMember {
			return own
		}
		return r.Home()
	})
}

func (r *Replica) client(c chosen) documents.Client {
	return documents.Client{Store: c, Timeout: r.options.View().Own.Documents.Timeout, Outage: func() error { return c().Fleet.Outage() }}
}

// Records returns the way to the home's records. What is written through it is copied.
func (r *Replica) Records() *documents.Records {
	home := r.Documents()
	return &documents.Records{Store: atHome{r}, Timeout: home.Timeout, Outage: home.Outage}
}

// chosen sends each call to the member that it returns. A version from another store is never the
// stored one, so a change of store looks like someone else's write.
type chosen func() Member

func (c chosen) Get(ctx context.Context, name, have string) (store.Document, error) {
	return c().Documents.Store.Get(ctx, name, have)
}

func (c chosen) Put(ctx context.Context, name string, doc store.Document, ttl time.Duration) (string, error) {
	return c().Documents.Store.Put(ctx, name, doc, ttl)
}

// atHome is the same for the home's records.
type atHome struct{ *Replica }

func (h atHome) ReadRecords(ctx context.Context, in store.Collection, ids []string) ([]store.Record, error) {
	return h.Home().Records.Store.ReadRecords(ctx, in, ids)
}

func (h atHome) WriteRecords(ctx context.Context, in store.Collection, writes []store.Write) {
	h.announcing(h.Home()).WriteRecords(ctx, in, writes)
}

// ListRecords goes on in the store where the listing began, whichever region is asked for the next page.
func (h atHome) ListRecords(ctx context.Context, in store.Collection, cursor string, limit int) ([]store.Record, string, error) {
	at := h.Home()
	if cursor != "" {
		id, within, named := strings.Cut(cursor, "~")
		if !named { // it began before there were regions
			id, within = "0", cursor
		}
		var found bool
		if at, found = first(h.Members(), func(m Member) bool { return strconv.Itoa(m.ID) == id }); !found {
			return nil, "", store.ErrBadCursor
		} else if cursor = within; at.Away != nil {
			return nil, "", at.Away
		}
	}
	page, next, err := at.Records.Store.ListRecords(ctx, in, cursor, limit)
	if next != "" {
		next = strconv.Itoa(at.ID) + "~" + next
	}
	return page, next, err
}
