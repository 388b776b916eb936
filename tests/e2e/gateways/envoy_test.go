//go:build e2e

package gateways_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	bootstrap "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-limiter/weir/tests/rig"
)

// validate stands in for `envoy --mode validate`: it checks names, types and the protos' constraints.
func validate(config string) error {
	var tree any
	if err := yaml.Unmarshal([]byte(config), &tree); err != nil {
		return err
	}
	text, err := json.Marshal(tree)
	var root bootstrap.Bootstrap
	if err = errors.Join(err, protojson.Unmarshal(text, &root)); err != nil {
		return err
	}
	// Unlike ValidateAll, the walk goes into each typed_config.
	return protorange.Range(root.ProtoReflect(), func(path protopath.Values) error {
		if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if constrained, ok := message.Interface().(interface{ ValidateAll() error }); ok {
				return constrained.ValidateAll()
			}
		}
		return nil
	})
}

func TestShippedEnvoyConfigFitsTheProtos(t *testing.T) {
	shipped, err := os.ReadFile(filepath.Join(rig.Root(t), "infra/gateways/envoy/envoy.yaml"))
	rig.Must(t, err)
	rig.Must(t, validate(string(shipped)))
	for right, wrong := range map[string]string{"failure_mode_deny:": "failure_mode:", "domain: edge": `domain: ""`} {
		if validate(strings.Replace(string(shipped), right, wrong, 1)) == nil {
			t.Errorf("%s passed", wrong)
		}
	}
}

// Go's regexp stands in for Envoy's, which has the same syntax and matches whole names in lower case.
func TestEnvoysConfigDropsEverySpellingOfTheUserAndTheTicket(t *testing.T) {
	shipped, err := os.ReadFile(filepath.Join(rig.Root(t), "infra/gateways/envoy/envoy.yaml"))
	rig.Must(t, err)
	dropped := regexp.MustCompile("^" + string(regexp.MustCompile(`remove_on_match.*'(.+)'`).FindSubmatch(shipped)[1]) + "$")
	for _, name := range append(spellings("user", "id"), spellings("weir", "ticket")...) {
		if !dropped.MatchString(name) {
			t.Errorf("%s is kept", name)
		}
	}
}

// Envoy is not run. Its generated client stands in, and sends the metadata that the config lists.
func TestEnvoysCallIsRefusedForWantOfTheStoreAndLoggedWithItsIDs(t *testing.T) {
	shipped, err := os.ReadFile(filepath.Join(rig.Root(t), "infra/gateways/envoy/envoy.yaml"))
	rig.Must(t, err)
	fill := strings.NewReplacer("$WEIR_API_KEY", apiKey, "%REQ(x-request-id):128%", "envoys-id", "%REQ(traceparent):128%", traceparent)
	ctx := t.Context()
	for _, entry := range regexp.MustCompile(`{ key: (\S+), value: "(.+)" }`).FindAllStringSubmatch(string(shipped), -1) {
		ctx = metadata.AppendToOutgoingContext(ctx, entry[1], fill.Replace(entry[2]))
	}
	addr := rig.Addr(t)
	weir := withoutItsStore(t, "--grpc-listen", addr)
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	rig.Must(t, err)
	defer conn.Close()

	page := &common.RateLimitDescriptor{Entries: []*common.RateLimitDescriptor_Entry{{Key: "path", Value: "/page"}}}
	for _, want := range []rls.RateLimitResponse_Code{rls.RateLimitResponse_OK, rls.RateLimitResponse_OVER_LIMIT} {
		got, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, &rls.RateLimitRequest{Domain: "edge", Descriptors: []*common.RateLimitDescriptor{page}})
		if got.GetOverallCode() != want {
			t.Fatalf("got %v and %v, want %v", got, err, want)
		}
	}
	logged := regexp.MustCompile(`"store_degraded".*"trace_id":"` + traceID + `","request_id":"envoys-id"`)
	rig.Eventually(t, "the refusal and both ids in Weir's log", func() bool { return logged.MatchString(weir.Output()) })
}
