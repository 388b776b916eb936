//go:build e2e

// Package grpc_test calls a real `weir serve --grpc-listen` with Envoy's generated client.
package grpc_test

import (
	"context"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir-limiter/weir/tests/rig"
)

const apiKey = "key-of-the-grpc-tests"

type instance struct {
	*rig.Service
	client rls.RateLimitServiceClient
}

func start(t *testing.T, rules string, args ...string) instance {
	path, addr := rig.RuleFile(t, rules), rig.Addr(t)
	service := rig.Weir(t, append(args, "--rules", path, "--api-key", apiKey, "--grpc-listen", addr)...)
	service.Key = apiKey
	return instance{service, dial(t, addr)}
}

func dial(t *testing.T, addr string) rls.RateLimitServiceClient {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	rig.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return rls.NewRateLimitServiceClient(conn)
}

// ask sends one descriptor for each key and value.
func (i instance) ask(ctx context.Context, key string, entries ...string) (rls.RateLimitResponse_Code, error) {
	r := &rls.RateLimitRequest{Domain: "edge"}
	for ; len(entries) > 0; entries = entries[2:] {
		r.Descriptors = append(r.Descriptors, &common.RateLimitDescriptor{Entries: []*common.RateLimitDescriptor_Entry{{Key: entries[0], Value: entries[1]}}})
	}
	response, err := i.client.ShouldRateLimit(metadata.AppendToOutgoingContext(ctx, "x-weir-key", key), r)
	return response.GetOverallCode(), err
}

func TestAFleetIsExactAndSharesCountersWithHTTP(t *testing.T) {
	const rules = `rules:
  - {name: group, key: [group], algorithm: sliding_log, rate: 100/h}
  - {name: all, algorithm: sliding_log, rate: 500/h}`
	store := []string{"--store", rig.Redis(t).URL, "--store-timeout", "20s"}
	fleet := []instance{start(t, rules, store...), start(t, rules, store...)}
	if _, err := fleet[0].ask(t.Context(), "wrong", "group", "a"); status.Code(err) != codes.Unauthenticated {
		t.Errorf("a wrong key: %v", err)
	}
	var admitted atomic.Int64
	var calls sync.WaitGroup
	for i := range 1000 {
		calls.Go(func() {
			if code, err := fleet[i%2].ask(t.Context(), apiKey, "group", "a", "group", "b"); err != nil {
				t.Error(err)
			} else if code == rls.RateLimitResponse_OK {
				admitted.Add(1)
			}
		})
	}
	calls.Wait()
	left := fleet[0].Check(`{"attributes": {"group": "b"}, "peek": true}`).Limits
	if admitted.Load() != 100 || left[0].Remaining != 0 || left[1].Remaining != 400 {
		t.Errorf("%d admitted, leaving %+v", admitted.Load(), left)
	}
}

func TestSIGTERMAnswersACallThatWaits(t *testing.T) {
	weir := start(t, "rules: [{name: all, rate: 1/3s, burst: 1, queue: {max_wait: 1m}}]")
	weir.Check("{}")
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		if code, err := weir.ask(t.Context(), apiKey, "k", "v"); code != rls.RateLimitResponse_OK {
			t.Errorf("the waiting call got %v, %v", code, err)
		}
	}()
	rig.Eventually(t, "the call has booked its turn", func() bool { return weir.Check(`{"peek": true}`).Limits[0].ResetMS > 3000 })
	weir.Signal(syscall.SIGTERM)
	if <-answered; weir.Wait() != 0 {
		t.Error("the exit code is not 0")
	}
}

func TestBadSettingsStopTheStart(t *testing.T) {
	taken := rig.Weir(t).Addr
	everywhere := strings.TrimPrefix(taken, "127.0.0.1") // taken too, so that a missing guard opens nothing
	for address, want := range map[string]string{everywhere: "--api-key", "nonsense": "--grpc-listen", taken: "--grpc-listen"} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		out, err := exec.CommandContext(ctx, rig.Build(t, "./functions/weir"), "serve", "--listen", "127.0.0.1:0", "--data-dir", t.TempDir(), "--grpc-listen", address).CombinedOutput()
		if cancel(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: %v\n%s", address, err, out)
		}
	}
}
