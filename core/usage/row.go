package usage

import (
	"fmt"
	"time"

	"github.com/weir-limiter/weir/core/store"
)

// Row is one counter's usage in one window.
type Row struct {
	// ID is the same in every listing, and no other row has it.
	ID   string            `json:"id"`
	Rule string            `json:"rule"`
	Key  map[string]string `json:"key"`
	// Scope names the requests that an override counts apart, with a limit of their own.
	Scope string    `json:"scope,omitempty"`
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Open  bool      `json:"open"`

	Used       int64    `json:"used"`
	Limit      int64    `json:"limit"`
	CreditUsed int64    `json:"credit_used"`
	Overage    int64    `json:"overage"` // what neither the limit then in force nor credit covered
	Unit       string   `json:"unit,omitempty"`
	Percent    *float64 `json:"percent,omitempty"` // nil if there is nothing to be a share of

	share int64
}

func (k *Keeper) rowOf(w window, counter store.Key, o *owner, total amount, share int64, s sight) Row {
	_, name := k.namesOf(w.Rule)
	r := Row{
		ID: fmt.Sprintf("%x-%d", counter, moment(w.End).Unix()), Rule: name, Key: o.Key, Scope: o.Scope, Unit: o.Unit,
		From: moment(o.From), To: moment(w.End), Open: s.now < w.End,
		Used: total.Used, Limit: total.Size, CreditUsed: total.Credit, Overage: total.Over,
	}
	if r.share = share; r.share >= 0 {
		r.Percent = new(percent(r.share))
	}
	return r
}

func percent(share int64) float64 { return float64(share) / onePercent }

func moment(microseconds int64) time.Time { return time.UnixMicro(microseconds).UTC() }
