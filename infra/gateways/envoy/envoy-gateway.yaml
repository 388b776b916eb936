# Makes Envoy Gateway ask Weir in place of its own rate-limit service. Written from its source, and not run in it.
#
# 1. In Envoy Gateway's config, set extensionApis.enableEnvoyPatchPolicy, and keep rateLimit.backend: without
#    that it adds no rate-limit filter.
# 2. Run Weir in envoy-gateway-system, with the secret envoy-rate-limit mounted at /certs. The proxies trust
#    that secret's authority, and show a client certificate from it. Every port then speaks TLS, so give the
#    probes scheme: HTTPS.
#      WEIR_TLS_CERT=/certs/tls.crt WEIR_TLS_KEY=/certs/tls.key WEIR_TLS_CLIENT_CA=/certs/ca.crt
# 3. Apply this for each Gateway, in that Gateway's namespace.
#
# A BackendTrafficPolicy still decides which descriptors are sent, but its numbers do not reach Weir unless
# they come from metadata. Write a rule for each of its rules:
#   domain       NAMESPACE/GATEWAY/LISTENER
#   first key    httproute/NAMESPACE/ROUTE/rule/N/match/M/HOST, with _ for each dot of the host, and * for any host
#   later keys   rule-N-match-M for each header, masked_remote_address and remote_address for a network,
#                or rule-N-match--1 if it selects nothing
#
# Envoy Gateway adds X-RateLimit headers. So does Weir, unless a rule with a descriptor applies. If you have
# only other rules, set headers.disableRateLimitHeaders in a ClientTrafficPolicy.

apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyPatchPolicy
metadata:
  name: weir
spec:
  targetRef: { group: gateway.networking.k8s.io, kind: Gateway, name: eg }
  type: JSONPatch
  jsonPatches:
    - type: type.googleapis.com/envoy.config.cluster.v3.Cluster
      name: ratelimit_cluster
      operation:
        op: replace
        path: /load_assignment/endpoints/0/lb_endpoints/0/endpoint/address/socket_address
        value: { address: weir.envoy-gateway-system.svc.cluster.local, port_value: 8081 }
