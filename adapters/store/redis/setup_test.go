package redis

import (
	"bytes"
	"errors"
	"log/slog"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/rig"
)

func expectMisconfigured(t *testing.T, s *Store, cause string) {
	t.Helper()
	if err := s.Connect(t.Context()); !errors.Is(err, store.ErrMisconfigured) || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want a fault of the set-up that says %q", err, cause)
	}
}

func TestPasswords(t *testing.T) {
	const password = "s3cret/+=" // Azure's keys are base64
	server := rig.Redis(t, "--requirepass", password)
	expectUsed(t, place{url: server.URL}.connect(t, Options{Key: password}), 1, newKey())
	expectUsed(t, place{url: "redis://:" + url.QueryEscape(password) + "@" + server.Addr}.connect(t, Options{}), 1, newKey())

	expectMisconfigured(t, place{url: server.URL}.open(t, Options{}), "password")
	expectMisconfigured(t, place{url: server.URL}.open(t, Options{Key: "wrong"}), "password")
	expectMisconfigured(t, place{url: server.URL + "/99"}.open(t, Options{Key: password}), "database")

	expectUsed(t, place{url: rig.Redis(t).URL}.connect(t, Options{Key: "not needed"}), 1, newKey())

	server.Kill()
	if err := (place{url: server.URL}).open(t, Options{}).Connect(t.Context()); err == nil || errors.Is(err, store.ErrMisconfigured) {
		t.Errorf("a server that is down gave %v", err)
	}
}

func TestABadURLIsRefusedWithoutQuotingItsPassword(t *testing.T) {
	for _, password := range []string{"s3cret/x", "/s3cret", "1/s3cret", "1/s3cret/x", "?s3cret", "#s3cret", "s3cret%"} {
		_, err := Open(Options{URL: "redis://:" + password + "@127.0.0.1:1"})
		if err == nil || strings.Contains(err.Error(), "s3cret") || !strings.Contains(err.Error(), "percent-encode") {
			t.Errorf("%s: got %v", password, err)
		}
	}
}

func TestAnIdleConnectionIsReplacedBeforeTheNetworkDropsIt(t *testing.T) {
	server := rig.Redis(t)
	if idle := (place{url: server.URL}).open(t, Options{}).at.ConnMaxIdleTime; idle <= 0 || idle >= 4*time.Minute {
		t.Errorf("by default, connections idle for %v", idle)
	}
	s, observer := place{url: server.URL + "?conn_max_idle_time=300ms"}.connect(t, Options{}), admin(t, server)
	opened := func() string {
		return observer.InfoMap(t.Context(), "stats").Item("Stats", "total_connections_received")
	}
	before := opened()
	time.Sleep(500 * time.Millisecond)
	if expectUsed(t, s, 1, newKey()); opened() == before {
		t.Error("the idle connection was used again")
	}
}

func TestClusterNodesAreCheckedAgainstTheURLsHost(t *testing.T) {
	cluster := rig.RedisCluster(t)
	for _, node := range cluster.Nodes { // a name that the certificate lacks
		cluster.CLI(node, "config", "set", "cluster-announce-hostname", "localhost", "cluster-preferred-endpoint-type", "hostname")
	}
	rig.Eventually(t, "the names to spread", func() bool {
		for _, node := range cluster.Nodes {
			if strings.Count(cluster.CLI(node, "cluster", "nodes"), "localhost") < len(cluster.Nodes) {
				return false
			}
		}
		return true
	})
	expectUsed(t, clusterPlace(cluster).connect(t, Options{}), 1, keyPerTag()...)
	for _, node := range cluster.Nodes {
		if n, _ := strconv.Atoi(cluster.CLI(node, "dbsize")); n < 10 {
			t.Errorf("a third of the cluster holds %d of %d tags", n, len(tags))
		}
	}

	expectMisconfigured(t, place{url: cluster.URL}.open(t, Options{}), "certificate")
	expectMisconfigured(t, place{cluster.URL + "/1", cluster.TLS.RootCAs}.open(t, Options{}), "database")
}

// documentedUser is the ACL command in the manual.
func documentedUser(t *testing.T) []string {
	manual, err := os.ReadFile("../../../docs/reference/redis.md")
	must(t, err)
	return strings.Fields(regexp.MustCompile(`(?m)^ACL SETUSER weir .*`).FindString(string(manual)))
}

func asDocumentedUser(t *testing.T, p place, each func(...string)) place {
	each(documentedUser(t)...)
	p.url = strings.Replace(p.url, "://", "://weir:PASSWORD@", 1)
	return p
}

func TestTheDocumentedPermissionsAreEnough(t *testing.T) {
	grant := documentedUser(t)
	onBothClients(t, func(t *testing.T, p place, each func(...string)) {
		p = asDocumentedUser(t, p, each)
		s := p.connect(t, Options{Namespace: "default"})
		expectUsed(t, s, 1, keyPerTag()...)
		fillLog(t, s, newKey(), 100)
		version, err := s.Put(t.Context(), "rules", store.Document{}, time.Hour)
		must(t, err)
		_, err = s.Put(t.Context(), "rules", store.Document{Version: version}, 0)
		must(t, err)
		_, err = s.Get(t.Context(), "rules", "")
		must(t, err)

		for _, permission := range grant {
			command, _ := strings.CutPrefix(permission, "+")
			if command == permission || slices.Contains([]string{"info", "select", "asking", "cluster|slots", "cluster|shards"}, command) {
				continue // not every set-up needs these
			}
			each("acl", "setuser", "weir", "-"+command)
			expectMisconfigured(t, p.open(t, Options{}), "'"+command+"'")
			each(grant...)
		}
		each("acl", "setuser", "weir", "resetkeys", "~w{*")
		expectMisconfigured(t, p.open(t, Options{}), "permission")
	})
}

func TestEvictionIsWarnedOf(t *testing.T) {
	server := rig.Redis(t)
	for _, c := range []struct {
		policy, most string
		warned       bool
	}{
		{"volatile-lru", "100mb", true}, {"allkeys-lfu", "100mb", true}, {"volatile-lru", "0", false}, {"noeviction", "100mb", false},
	} {
		must(t, admin(t, server).Do(t.Context(), "config", "set", "maxmemory-policy", c.policy, "maxmemory", c.most).Err())
		var log bytes.Buffer
		place{url: server.URL}.connect(t, Options{Log: slog.New(slog.NewTextHandler(&log, nil))})
		if strings.Contains(log.String(), "policy="+c.policy) != c.warned {
			t.Errorf("%+v logged %q", c, log.String())
		}
	}
}

func TestAServerThatCanNeverWorkIsNamed(t *testing.T) {
	for _, command := range []string{"eval", "evalsha", "setex", "append", "time"} {
		expectMisconfigured(t, place{url: rig.Redis(t, "--rename-command", command, "").URL}.open(t, Options{}), command)
	}
	s := place{url: rig.StartRedisProxy(t, 1, rig.RedisQuirks{ActiveActive: true}).URL}.open(t, Options{})
	expectMisconfigured(t, s, "active-active")
	if g := take(s, patience, &daily, newKey())[0]; !errors.Is(g.Err, store.ErrMisconfigured) {
		t.Errorf("a charge on an active-active server gave %v", g.Err)
	}

	primary := rig.Redis(t, "--repl-diskless-sync-delay", "0")
	replica := rig.Redis(t, append([]string{"--replicaof"}, strings.Split(primary.Addr, ":")...)...)
	rig.Eventually(t, "the replica to follow", func() bool {
		return admin(t, replica).InfoMap(t.Context(), "replication").Item("Replication", "master_link_status") == "up"
	})
	expectMisconfigured(t, place{url: replica.URL}.open(t, Options{}), "is a replica")
	expectMisconfigured(t, place{url: primary.URL + "," + rig.Redis(t).Addr}.open(t, Options{}), "several hosts")
}

func TestConnectLeavesNoKey(t *testing.T) {
	server := rig.Redis(t)
	place{url: server.URL}.connect(t, Options{})
	if keys := admin(t, server).Keys(t.Context(), "*").Val(); len(keys) > 0 {
		t.Errorf("left %q", keys)
	}
}

func TestTheNameIsStableAndHoldsNoSecret(t *testing.T) {
	for address, want := range map[string]string{
		"rediss://user:s3cret@cache.invalid": "redis://cache.invalid:6379/0",
		"redis://:s3,cret@b.invalid:1,[::1]:2,a.invalid/3?master_name=m&sentinel_password=s3cret&pool_size=4": "redis://[::1]:2,a.invalid:6379,b.invalid:1/3?master_name=m",
	} {
		if got := (place{url: address}).open(t, Options{}).Traits().Name; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
