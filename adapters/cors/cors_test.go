package cors_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/adapters/cors"
)

func TestAllowance(t *testing.T) {
	for name, spell := range map[string]func(int) string{
		"ports":      func(i int) string { return fmt.Sprint("192.0.2.1:", 1000+i) },
		"a /64":      func(i int) string { return fmt.Sprintf("2001:db8::%x", i) },
		"no address": func(i int) string { return fmt.Sprint("client", i) },
	} {
		synctest.Test(t, func(t *testing.T) {
			var a cors.Allowance
			expect := func(when string, want int) {
				got := 0
				for got < 100 && a.Take(spell(got)) {
					got++
				}
				if got != want {
					t.Errorf("%s, %s: %d were free, want %d", name, when, got, want)
				}
			}
			a.Earn(spell(0))
			expect("at first", 30)
			a.Earn(spell(1))
			a.Earn(spell(2))
			expect("after two paid requests", 2)
			time.Sleep(35 * time.Second)
			expect("after 35 s", 3)
			// Two addresses share a bucket once in 4,096 runs.
			if !a.Take("198.51.100.1") && !a.Take("198.51.100.2") && !a.Take("198.51.100.3") {
				t.Errorf("%s: other addresses have none", name)
			}
		})
	}
}

func TestOnlyTheSiteReadsARefusalWithCookies(t *testing.T) {
	const app = "https://app.shop.example"
	for _, c := range []struct{ origin, site, want string }{
		{"", "", ""}, {app, "same-site", app + "true"}, {app, "cross-site", "*"}, {app, "", "*"}, {strings.Repeat("a", 5000), "same-site", "*"},
	} {
		h := http.Header{}
		cors.ShareRefusal(c.origin, c.site, h.Set)
		if got := h.Get("Access-Control-Allow-Origin") + h.Get("Access-Control-Allow-Credentials"); got != c.want {
			t.Errorf("%.40q, %q: got %.40q, want %q", c.origin, c.site, got, c.want)
		}
	}
}
