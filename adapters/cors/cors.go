// Package cors is what a limiter in front of an app owes to browsers: a preflight is not
// charged, and a page can read a refusal. It needs only the standard library.
package cors

import (
	"hash/maphash"
	"net/netip"
	"sync/atomic"
	"time"
)

// longestOrigin keeps a refusal's headers within a gateway's buffer.
const longestOrigin = 300

// ShareRefusal sets the headers that let a page of origin read a refusal, which the app is not
// there to do. One that was earned with the user's cookies is shared only within the site, for
// which the browser vouches in fetchSite, its Sec-Fetch-Site.
func ShareRefusal(origin, fetchSite string, set func(name, value string)) {
	if origin == "" {
		return
	}
	if fetchSite == "same-site" && len(origin) <= longestOrigin {
		set("Access-Control-Allow-Credentials", "true")
	} else {
		origin = "*"
	}
	set("Access-Control-Allow-Origin", origin)
	set("Access-Control-Expose-Headers", "Retry-After, RateLimit, RateLimit-Policy, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset")
}

// Stops reports whether a refusal for that reason holds for a preflight too. Any other lets it
// pass, since a browser shows the page nothing of a preflight that failed.
func Stops(reason string) bool { return reason == "blocked" || reason == "banned" }

const (
	freeAtOnce = 30
	freeEvery  = 10 * time.Second
)

// Allowance counts the preflights that each address may send free of charge. Anyone can forge one,
// and some apps serve OPTIONS as they do GET, so an address has 30 at once, one more every 10
// seconds, and one more for each request that it pays for. The zero value is ready.
type Allowance struct {
	// When each bucket is full again, in Unix nanoseconds. Addresses that hash alike share one.
	fullAt [4096]atomic.Int64
}

// Take uses one of the address's free preflights, if it has any.
func (a *Allowance) Take(address string) bool {
	for bucket, now := a.bucket(address), time.Now().UnixNano(); ; {
		was := bucket.Load()
		next := max(was, now) + int64(freeEvery)
		if next-now > int64(2*freeAtOnce*freeEvery) { // the clock was set back
			next = now + int64(freeEvery)
		} else if next-now > int64(freeAtOnce*freeEvery) {
			return false
		}
		if bucket.CompareAndSwap(was, next) {
			return true
		}
	}
}

// Earn gives one back, for a request that a limit has charged.
func (a *Allowance) Earn(address string) {
	if bucket := a.bucket(address); bucket.Load() > time.Now().UnixNano() {
		bucket.Add(-int64(freeEvery))
	}
}

var seed = maphash.MakeSeed()

// bucket is that of an IPv4 address or an IPv6 /64. All text that is no address shares one.
func (a *Allowance) bucket(address string) *atomic.Int64 {
	ip, err := netip.ParseAddr(address)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(address)
		ip = withPort.Addr()
	}
	bytes := ip.As16()
	if !ip.Unmap().Is4() {
		clear(bytes[8:])
	}
	return &a.fullAt[maphash.Comparable(seed, bytes)%uint64(len(a.fullAt))]
}
