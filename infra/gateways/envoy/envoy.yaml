# Envoy in front of an app, asking Weir's rate-limit service about each request.
# Fails OPEN: see failure_mode_deny. Checked against Envoy's protos, but not run in Envoy.
#
#   weir serve --grpc-listen 127.0.0.1:8081
#   envoy --config-yaml "$(envsubst '$WEIR_API_KEY' < envoy.yaml)"

static_resources:
  listeners:
    - address:
        socket_address: { address: 127.0.0.1, port_value: 8000 }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: public
                use_remote_address: true # and not the client's X-Forwarded-For
                upgrade_configs: [{ upgrade_type: websocket }]
                stream_idle_timeout: 3600s
                # Its default format has x-request-id, which Weir logs with a refusal.
                access_log:
                  - name: envoy.access_loggers.stdout
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes:
                        - { match: { prefix: / }, route: { cluster: app, timeout: 0s } } # the default cuts a stream off after 15 s
                      rate_limits:
                        # Without skip_if_absent, a request that lacks the header is not checked at all.
                        - actions:
                            - remote_address: {}
                            - request_headers: { header_name: ":method", descriptor_key: method, skip_if_absent: true }
                            - request_headers: { header_name: ":authority", descriptor_key: host, skip_if_absent: true }
                            - request_headers: { header_name: ":path", descriptor_key: path, skip_if_absent: true }
                            - request_headers: { header_name: x-user-id, descriptor_key: user, skip_if_absent: true }
                http_filters:
                  - name: envoy.filters.http.header_mutation
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                      mutations:
                        # CGI, WSGI and PHP read x_user_id as x-user-id, so every spelling goes.
                        request_mutations:
                          - remove_on_match: { key_matcher: { safe_regex: { regex: 'x[\W_](user[\W_]id|weir[\W_]ticket)' } } }
                  # Put your authentication here, and have it set x-user-id.
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: edge
                      # The default, 20 ms, passes before Weir gives up on a store that hangs. Weir
                      # reads this as the call's deadline, and ends a queue wait in time.
                      timeout: 1s
                      failure_mode_deny: false
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: { cluster_name: weir }
                          initial_metadata:
                            - { key: x-weir-key, value: "$WEIR_API_KEY" }
                            # Cut short, since a long one could make the call fail, and so pass.
                            - { key: x-request-id, value: "%REQ(x-request-id):128%" }
                            - { key: traceparent, value: "%REQ(traceparent):128%" }
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 3000 } } }

    - name: weir
      connect_timeout: 0.5s
      # At the default, 1,024, a client that fills a queue would make further calls fail, and so pass.
      circuit_breakers:
        thresholds: [{ max_requests: 1000000, max_pending_requests: 1000000 }]
      health_checks:
        - { timeout: 1s, interval: 2s, unhealthy_threshold: 2, healthy_threshold: 1, grpc_health_check: {} }
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http2_protocol_options: {} }
      load_assignment:
        cluster_name: weir
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 8081 } } }
