//go:build e2e

package grpc_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	manager "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir-limiter/weir/tests/rig"
)

func TestOneInstanceIsAskedAndAnotherHearsTheAmount(t *testing.T) {
	const rules = "rules: [{name: tokens, descriptor: [user], key: [user], algorithm: sliding_window, rate: 1000/h}]"
	for name, url := range map[string]string{"redis": rig.Redis(t).URL, "cosmos": rig.Cosmos(t).URL} {
		t.Run(name, func(t *testing.T) {
			asked, told := start(t, rules, "--store", url, "--store-timeout", "20s"), start(t, rules, "--store", url, "--store-timeout", "20s")
			send := func(to instance, d *common.RateLimitDescriptor) *rls.RateLimitResponse_DescriptorStatus {
				d.Entries = []*common.RateLimitDescriptor_Entry{{Key: "user", Value: "alice"}}
				return (&pair{t: t}).ask(to.client, &rls.RateLimitRequest{Domain: "edge", Descriptors: []*common.RateLimitDescriptor{d}}).Statuses[0]
			}
			served := 0
			for range 5 {
				if send(asked, &common.RateLimitDescriptor{HitsAddend: wrapperspb.UInt64(0)}).Code == rls.RateLimitResponse_OK {
					served++
					send(told, &common.RateLimitDescriptor{HitsAddend: wrapperspb.UInt64(600)})
				}
			}
			refunded := send(told, &common.RateLimitDescriptor{HitsAddend: wrapperspb.UInt64(900), IsNegativeHits: true})
			if served != 2 || refunded.LimitRemaining != 700 {
				t.Errorf("%d were served, and a refund gave %v", served, refunded)
			}
			send(told, &common.RateLimitDescriptor{Limit: &common.RateLimitDescriptor_RateLimitOverride{Unit: envoytype.RateLimitUnit_DAY}})
			rig.Eventually(t, "the refusal by a descriptor's own limit in the log", func() bool { return strings.Contains(told.Output(), "(descriptor-limit)") })
		})
	}
}

func TestIstiosFilterFitsTheProtos(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(rig.Root(t), "infra/gateways/envoy/istio.yaml"))
	rig.Must(t, err)
	var file struct {
		Spec struct {
			Patches []struct{ Patch struct{ Value any } } `yaml:"configPatches"`
		}
	}
	rig.Must(t, yaml.Unmarshal(text, &file))
	text, err = json.Marshal(file.Spec.Patches[0].Patch.Value)
	rig.Must(t, err)
	var filter manager.HttpFilter
	rig.Must(t, protojson.Unmarshal(text, &filter))
	config, err := filter.GetTypedConfig().UnmarshalNew()
	rig.Must(t, err)
	rig.Must(t, config.(interface{ ValidateAll() error }).ValidateAll())
}
