package redis

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/rig"
	"github.com/weir-limiter/weir/tests/storetest"
)

func accountsAndUsage(t *testing.T, s *Store) (accounts, usage storetest.Records) {
	return storetest.Records{TB: t, Store: s, In: store.Collection{Name: "accounts"}},
		storetest.Records{TB: t, Store: s, In: store.Collection{Name: "usage", Until: store.Now() + meter.Day, FromChecks: true}}
}

func TestRecordsConformBehindSentinelsAndAFirstKeyProxy(t *testing.T) {
	for name, url := range map[string]string{
		"sentinels": rig.RedisSentinels(t, "", "").Nodes[0].URL, "proxy": rig.StartRedisProxy(t, 3, rig.RedisQuirks{}).URL,
	} {
		t.Run(name, func(t *testing.T) { storetest.RunRecords(t, place{url: url}.connect(t, Options{})) })
	}
}

func TestRecordsSpreadOverSetsThatExpireApart(t *testing.T) {
	server := rig.Redis(t)
	client, s := admin(t, server), place{url: server.URL}.connect(t, Options{})
	accounts, usage := accountsAndUsage(t, s)
	usage.Fill(10_000)
	usage.In.Until -= meter.Day / 2 // which shortens no life
	usage.Put("new", "", "1", nil)
	lives := map[time.Duration]bool{}
	for _, key := range client.Keys(t.Context(), "*").Val() {
		life, size := client.TTL(t.Context(), key).Val(), client.ZCard(t.Context(), key).Val()
		if lives[life] = true; life < 24*time.Hour || life > 25*time.Hour || size < 250 || size > 400 {
			t.Errorf("%s has %d records, and lives for %v", key, size, life)
		}
	}
	if listed := len(usage.List(5000, nil)); len(lives) != len(tags) || listed != 10_001 {
		t.Errorf("the sets expire at %d times, and %d records are listed", len(lives), listed)
	}
	must(t, client.FlushAll(t.Context()).Err())
	if accounts.Put("a", "", "pro", nil); client.TTL(t.Context(), client.RandomKey(t.Context()).Val()).Val() != -1 {
		t.Error("accounts expire")
	}
	accounts.Store = place{url: server.URL}.connect(t, Options{Namespace: "other"})
	accounts.Expect("a", "")
}

func TestConcurrentReadsShareAFewConnections(t *testing.T) {
	link := rig.Toxiproxy(t, rig.Redis(t).Addr)
	s := place{url: "redis://" + link.Addr}.connect(t, Options{})
	accounts, _ := accountsAndUsage(t, s)
	accounts.Fill(1000)
	link.Slow(20 * time.Millisecond)
	var readers sync.WaitGroup
	for i := range 1000 {
		readers.Go(func() { accounts.Expect(strconv.Itoa(i), strconv.Itoa(i)) })
	}
	readers.Wait()
	n := s.layout.Load().home
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.count >= s.at.PoolSize {
		t.Errorf("all %d connections were opened", n.count)
	}
}

func TestAWriteWhoseReplyIsLostIsUnsure(t *testing.T) {
	server := rig.Redis(t)
	link := rig.Toxiproxy(t, server.Addr)
	s := place{url: "redis://" + link.Addr}.connect(t, Options{})
	link.LoseReplies()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	w := []store.Write{{Record: store.Record{ID: "a", Document: store.Document{Body: []byte("pro")}}}}
	if s.WriteRecords(ctx, store.Collection{}, w); !store.MayHaveApplied(w[0].Err) {
		t.Errorf("got %v", w[0].Err)
	}
}

func TestAFullServerRefusesOnlyNewRecordsFromChecks(t *testing.T) {
	onBothClients(t, func(t *testing.T, p place, each func(...string)) {
		accounts, usage := accountsAndUsage(t, p.connect(t, Options{}))
		old := usage.Fill(2)
		each("config", "set", "maxmemory", "1")
		usage.Put("new", "", "1", store.ErrFull)
		usage.Put("0", old[0].Version, "changed", nil)
		usage.Put("1", old[1].Version, "", nil)
		accounts.Put("a", accounts.Put("a", "", "free", nil), "pro", nil)
		if accounts.Expect("a", "pro"); len(usage.List(10, nil)) != 1 {
			t.Error("the usage records are not the one that was changed")
		}
	})
}

func TestRecordsNeedJustTheDocumentedPermissions(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/reference/redis.md")
	must(t, err)
	grant := strings.Fields(regexp.MustCompile(`(?m)^ACL SETUSER weir \+z.*`).FindString(string(manual)))
	server := rig.Redis(t, "--appendonly", "yes")
	each := on(t, server)
	s := asDocumentedUser(t, place{url: server.URL}, each).connect(t, Options{})
	each(grant...)
	storetest.RunRecords(t, s)
	accounts, _ := accountsAndUsage(t, s)
	version := accounts.Put("a", "", "free", nil)
	for _, permission := range grant[3:] {
		each("acl", "setuser", "weir", "-"+permission[1:])
		accounts.Put("a", version, "pro", store.ErrMisconfigured)
		if risks, err := s.Risks(t.Context()); len(risks) != 1 || !strings.Contains(risks[0], permission) {
			t.Errorf("without %s: %q, %v", permission, risks, err)
		}
		each(grant...)
		accounts.Expect("a", "free")
	}
}

func TestAServerThatMayLoseRecordsSaysHow(t *testing.T) {
	onBothClients(t, func(t *testing.T, p place, each func(...string)) {
		s := p.connect(t, Options{})
		for _, step := range []struct{ set, to, want string }{
			{"maxmemory", "1gb", "restart empties"}, {"save", "3600 1", ""}, {"maxmemory-policy", "volatile-lru", "volatile-lru"},
		} {
			each("config", "set", step.set, step.to)
			risks, err := s.Risks(t.Context())
			if err != nil || len(risks) != min(len(step.want), 1) || !strings.Contains(strings.Join(risks, ""), step.want) {
				t.Errorf("%+v: %q, %v", step, risks, err)
			}
		}
		s.Close()
		if _, err := s.Risks(t.Context()); !errors.Is(err, goredis.ErrClosed) {
			t.Errorf("with no answer: %v", err)
		}
	})
}

// BenchmarkRecords also logs the memory that a record takes, and the longest script.
func BenchmarkRecords(b *testing.B) {
	for _, n := range []int{100_000, 1_000_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			server := rig.Redis(b, "--slowlog-log-slower-than", "500", "--slowlog-max-len", "100000")
			s, err := Open(Options{URL: server.URL})
			rig.Must(b, err)
			defer s.Close()
			client := goredis.NewClient(&goredis.Options{Addr: server.Addr})
			defer client.Close()
			used := func() int {
				bytes, _ := strconv.Atoi(client.InfoMap(b.Context(), "memory").Item("Memory", "used_memory"))
				return bytes
			}
			before, longest := used(), time.Duration(0)
			storetest.BenchmarkRecords(b, s, n)
			for _, slow := range client.SlowLogGet(b.Context(), -1).Val() {
				longest = max(longest, slow.Duration)
			}
			rig.Must(b, client.Do(b.Context(), "slowlog", "reset").Err())
			b.Logf("%d bytes for each record; the longest script took %v", (used()-before)/n, longest)
		})
	}
}
