package app

import (
	"regexp"
	"strings"

	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/regions"
)

// regionStart finds each NAME= that a URL follows. A comma alone will not do, since a cluster's URL has commas too.
var regionStart = regexp.MustCompile(`(?:^|[\s,;]+)([^\s,;=/:@]*)\s*=\s*([A-Za-z+]+://)`)

// splitRegions reads the text of --regions.
func splitRegions(text string) (names, urls []string) {
	found := regionStart.FindAllStringSubmatchIndex(text, -1)
	if len(found) == 0 || found[0][0] != 0 {
		return nil, nil
	}
	for i, at := range found {
		end := len(text)
		if i+1 < len(found) {
			end = found[i+1][0]
		}
		names, urls = append(names, strings.ToLower(text[at[2]:at[3]])), append(urls, text[at[4]:end])
	}
	return names, urls
}

func (a *App) openRegions(o *node.Options) error {
	names, urls := splitRegions(a.settings.Regions)
	if len(names) == 0 || len(names) != strings.Count(a.settings.Regions, "://") {
		return settingError("regions", "must give a name to each store, as in eu=rediss://HOST:10000,us=rediss://HOST:10000")
	} else if err := regions.CheckNames(names, a.settings.Region); err != nil {
		return settingError("regions", "%w", err)
	}
	o.Region = a.settings.Region
	for i, name := range names {
		backend, err := a.openBackend(urls[i])
		if err != nil {
			return settingError("regions", "the store of %s: %w", name, err)
		}
		if o.Regions = append(o.Regions, node.Region{Name: name, Store: backend, Disk: a.diskFor(backend)}); name == o.Region {
			a.backend, a.storeKind = backend, kindOf(urls[i])
		}
	}
	if err := node.CheckRegions(o.Regions, o.Region); err != nil {
		return settingError("regions", "%w", err)
	}
	return nil
}
