package app

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestRegionsAreSplitAtTheirNames(t *testing.T) {
	for text, want := range map[string]string{
		"eu=redis://127.0.0.1:1,us=redis://127.0.0.1:2":                        "[eu us] [redis://127.0.0.1:1 redis://127.0.0.1:2]",
		"EU = rediss://:a=b,c=@127.0.0.1:1,127.0.0.1:2;\r\n us=cosmos://h/d/c": "[eu us] [rediss://:a=b,c=@127.0.0.1:1,127.0.0.1:2 cosmos://h/d/c]",
	} {
		if got := fmt.Sprint(splitRegions(text)); got != want {
			t.Errorf("%q gives %s", text, got)
		}
	}
}

func TestFaultsInRegionsAreNamedWithoutThePasswords(t *testing.T) {
	const one, two = "redis://:hunter2@127.0.0.1:1", "redis://:hunter2@127.0.0.1:2"
	for want, s := range map[string]Settings{
		"must give a name":           {Regions: "eu=" + one + "," + two, Region: "eu"},
		"listed twice":               {Regions: "eu=" + one + ",eu=" + two, Region: "eu"},
		"must be one of eu, us":      {Regions: "eu=" + one + ",us=" + two, Region: "ap"},
		"name of region 2":           {Regions: "eu=" + one + ",u_s=" + two, Region: "eu"},
		"have the same store":        {Regions: "eu=" + one + ",us=" + one, Region: "eu"},
		"the store of us: must be":   {Regions: "eu=" + one + ",us=memory://", Region: "eu"},
		"required with --regions":    {Regions: "eu=" + one},
		"required with --region: ":   {Store: one, Region: "eu"},
		"stands in place of --store": {Store: one, Regions: "eu=" + one, Region: "eu"},
	} {
		s.StoreAuth, s.Namespace, s.MaxKeys = "key", "default", 1
		_, err := Start(s, Host{Log: slog.New(slog.DiscardHandler), Local: true, NoDisk: true})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
