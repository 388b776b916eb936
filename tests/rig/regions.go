package rig

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// Distance is the round trip between two regions.
const Distance = 80 * time.Millisecond

// World is several regions, each with a real Redis. An instance reaches its own directly, and
// the others through Toxiproxy, a Distance away.
type World struct {
	Names []string
	Redis map[string]*RedisServer

	t     testing.TB
	links map[[2]string]*Link // from, to
}

// Regions starts a Redis for each name.
func Regions(t testing.TB, names ...string) *World {
	t.Helper()
	w := &World{Names: names, Redis: map[string]*RedisServer{}, t: t, links: map[[2]string]*Link{}}
	for _, to := range names {
		w.Redis[to] = Redis(t)
		for _, from := range names {
			if from != to {
				link := Toxiproxy(t, w.Redis[to].Addr)
				link.Slow(Distance)
				w.links[[2]string{from, to}] = link
			}
		}
	}
	return w
}

// URL is that of a region's Redis, for an instance in another or the same.
func (w *World) URL(from, to string) string {
	if from == to {
		return w.Redis[to].URL
	}
	return "redis://" + w.links[[2]string{from, to}].Addr
}

// Env returns the variables of an instance in the region, which lists those given, or else all.
func (w *World) Env(region string, listed ...string) []string {
	if len(listed) == 0 {
		listed = w.Names
	}
	var list []string
	for _, name := range listed {
		list = append(list, name+"="+w.URL(region, name))
	}
	return []string{"WEIR_REGIONS=" + strings.Join(list, ","), "WEIR_REGION=" + region}
}

// Weir starts an instance in the region, and waits until it finds no fault with any.
func (w *World) Weir(region string, args ...string) *Service {
	w.t.Helper()
	s := WeirWithEnv(w.t, w.Env(region), args...)
	Eventually(w.t, "every region in reach of "+region, func() bool {
		reply, err := s.Try("GET", "/readyz", "")
		return err == nil && !strings.Contains(string(reply.Body), `"degraded":true`)
	})
	return s
}

// CutOff makes every call between these regions and the rest hang.
func (w *World) CutOff(names ...string) {
	for ends, link := range w.links {
		if slices.Contains(names, ends[0]) != slices.Contains(names, ends[1]) {
			link.Hang()
		}
	}
}

// Heal ends every cut.
func (w *World) Heal() {
	for _, link := range w.links {
		link.Heal()
		link.Slow(Distance)
	}
}
