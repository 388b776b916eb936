package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"text/tabwriter"
	"time"

	"github.com/weir-limiter/weir/adapters/inbound/admin"
	"github.com/weir-limiter/weir/core/regions"
)

type regionsCommand struct {
	List   regionsListCommand   `cmd:"" default:"withargs" help:"Show each region's health and lag, as one instance sees them."`
	Retire regionsRetireCommand `cmd:"" help:"Give up a lost region for good. Its part of the open windows is forfeited, unless you release it."`
}

type regionsListCommand struct{ adminClient }

func (c *regionsListCommand) Run() error {
	var list admin.RegionList
	if _, err := c.ask(adminCall{method: http.MethodGet, path: "regions"}, &list); err != nil {
		return err
	}
	if len(list.Regions) == 0 {
		fmt.Println("This fleet has one store, and no regions.")
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "REGION\tSTATE\tROUND TRIP\tLAG\tNOTE")
	for _, r := range list.Regions {
		trip, lag, note := fmt.Sprint(r.RoundTripMS, " ms"), fmt.Sprintf("%.1f s", float64(r.LagMS)/1000), r.Cause
		switch {
		case r.State == regions.Retired:
			trip, lag, note = "-", "-", "since "+r.Retired.Format(time.RFC3339)+"; its allowance is "
			if r.Released.IsZero() {
				note += "forfeited"
			} else {
				note += "released"
			}
		case r.State == regions.Down || r.State == regions.Unlisted:
			trip = "-"
		case r.Own:
			lag, note = "-", "the region of this instance"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", r.Name, r.State, trip, lag, note)
	}
	if err := table.Flush(); err != nil || list.Problem == "" {
		return err
	}
	fmt.Println(list.Problem)
	return nil
}

type regionsRetireCommand struct {
	adminClient
	Name    string `arg:"" help:"The region. Its store must no longer answer."`
	Release bool   `xor:"allowance" help:"Give its allowance to the others, also if it was retired before. A quota can go over by what it had used and not told them."`
	Forfeit bool   `xor:"allowance" help:"Forfeit its allowance even where the others have none."`
	Note    string `short:"m" help:"Why, for the audit trail."`
}

func (c *regionsRetireCommand) Run() error {
	body, _ := json.Marshal(map[string]any{"region": c.Name, "release": c.Release, "forfeit": c.Forfeit}) // these always can be
	var answer admin.Retirement
	if _, err := c.ask(adminCall{method: http.MethodPost, path: "regions/retire", query: url.Values{"note": {c.Note}}, body: body}, &answer); err != nil {
		return err
	}
	if answer.Retired {
		fmt.Printf("%s is retired. Take it out of --regions when it suits you.\n", c.Name)
	} else {
		fmt.Printf("%s was retired before.\n", c.Name)
	}
	fmt.Println(answer.Cost)
	return nil
}
