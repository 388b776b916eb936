package admin

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/rules"
)

// compareFor bounds one call's work on a long history of large sets. The next call goes on from there.
const compareFor = time.Second

// changedRules remembers which rules each version changed, since finding out takes reading two texts.
type changedRules struct {
	sync.Mutex
	bySave map[int64][]string // by the time of the save, since a version's number can come again after a loss of data
}

// of leaves out a version whose forerunner is no longer kept.
func (c *changedRules) of(book *rulebook.Book, e *rulebook.Edition) map[int][]string {
	c.Lock()
	defer c.Unlock()
	read := func(version int) map[string]*rules.Node {
		_, text, held := book.At(e, version)
		root, err := rulefile.Decode([]byte(text))
		if !held || err != nil {
			return nil
		}
		byName := map[string]*rules.Node{}
		for _, rule := range rulefile.Field(root, "rules").Items {
			byName[rulefile.Field(rule, "name").Text] = rule
		}
		return byName
	}
	byVersion, bySave, began := map[int][]string{}, map[int64][]string{}, time.Now()
	for _, r := range e.History() {
		names := c.bySave[r.Saved.UnixNano()]
		if names == nil && r.Version > 0 && time.Since(began) < compareFor {
			if before := read(r.Version - 1); before != nil {
				names = differing(before, read(r.Version))
			}
		}
		if names != nil {
			byVersion[r.Version], bySave[r.Saved.UnixNano()] = names, names
		}
	}
	c.bySave = bySave
	return byVersion
}

func differing(before, after map[string]*rules.Node) []string {
	names := []string{}
	for name, rule := range after {
		if old := before[name]; old == nil || !rulefile.Same(old, rule) {
			names = append(names, name)
		}
		delete(before, name)
	}
	names = slices.AppendSeq(names, maps.Keys(before))
	slices.Sort(names)
	return names
}
