# Makes Istio's ingress gateway ask Weir. The filter is checked against Envoy's protos, but not run in Istio.
# It takes the place of the EnvoyFilter that names Envoy ratelimit. The one with your actions stays as it is.
#
#   envsubst '$WEIR_API_KEY' < istio.yaml | kubectl apply -f -

apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: filter-ratelimit
  namespace: istio-system
spec:
  workloadSelector:
    labels: { istio: ingressgateway }
  configPatches:
    - applyTo: HTTP_FILTER
      match:
        context: GATEWAY
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter: { name: envoy.filters.http.router }
      patch:
        operation: INSERT_BEFORE
        value:
          name: envoy.filters.http.ratelimit
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
            domain: edge # as in your rules
            timeout: 1s
            failure_mode_deny: false
            rate_limit_service:
              transport_api_version: V3
              grpc_service:
                # The Service of ../../kubernetes/weir.yaml, in the namespace default.
                envoy_grpc:
                  cluster_name: outbound|8081||weir.default.svc.cluster.local
                  authority: weir.default.svc.cluster.local
                initial_metadata:
                  - { key: x-weir-key, value: "$WEIR_API_KEY" }
