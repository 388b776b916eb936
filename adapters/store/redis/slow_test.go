package redis

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/tests/rig"
)

// The times are four times 160 and 250 ms, so that a busy machine keeps to them.
func TestASlowServerAnswersTenCallers(t *testing.T) {
	const delay, timeout = 640 * time.Millisecond, time.Second
	for _, secure := range []bool{false, true} {
		t.Run("TLS and AUTH="+strconv.FormatBool(secure), func(t *testing.T) {
			t.Parallel()
			var (
				p    place
				link *rig.Link
			)
			if secure {
				c, port := rig.NewCertificate(t), strconv.Itoa(rig.Port(t))
				rig.Redis(t, "--requirepass", "secret", "--tls-port", port, "--tls-auth-clients", "no", "--tls-cert-file", c.CAFile, "--tls-key-file", c.KeyFile)
				link = rig.Toxiproxy(t, "127.0.0.1:"+port)
				p = place{"rediss://:secret@" + link.Addr + "/1", c.TLS.RootCAs}
			} else {
				link = rig.Toxiproxy(t, rig.Redis(t).Addr)
				p = place{url: "redis://" + link.Addr}
			}
			failures := func(s *Store, calls int) int64 {
				var (
					callers sync.WaitGroup
					failed  atomic.Int64
				)
				for range 10 {
					callers.Go(func() {
						for range calls {
							if take(s, timeout, &daily, newKey())[0].Err != nil {
								failed.Add(1)
							}
						}
					})
				}
				callers.Wait()
				return failed.Load()
			}
			recovers := func(s *Store, from string) {
				for range 10 {
					if failures(s, 2) == 0 {
						return
					}
				}
				t.Errorf("calls still fail after %s", from)
			}

			early := p.connect(t, Options{})
			link.Slow(delay)
			recovers(early, "a slowdown")

			s := p.connect(t, Options{})
			if failed := failures(s, 2); failed > 0 {
				t.Errorf("%d of the first calls failed", failed)
			}
			link.Hang()
			failures(s, 2)
			link.Heal()
			link.Slow(delay)
			recovers(s, "timeouts closed the connections")
		})
	}
}
