http:
  routers:
    app:
      rule: PathPrefix(`/`)
      # Put your authentication between these two, and have it set X-User-Id.
      middlewares: [drop-identity, weir]
      service: app

    # A browser's CORS preflight has no body and no credentials. Without this router, it is charged.
    app-preflight:
      rule: >-
        PathPrefix(`/`) && Method(`OPTIONS`) && HeaderRegexp(`Access-Control-Request-Method`, `.`)
        && !HeaderRegexp(`Content-Length`, `[1-9]`) && !HeaderRegexp(`Authorization`, `.`) && !HeaderRegexp(`Cookie`, `.`)
        && !HeaderRegexp(`Upgrade`, `.`) && !HeaderRegexp(`X-HTTP-Method-Override`, `.`)
      middlewares: [drop-identity, weir-preflight]
      service: app

  services:
    app:
      loadBalancer:
        servers: [{ url: "http://127.0.0.1:3000" }]

  middlewares:
    drop-identity:
      headers:
        customRequestHeaders: { X-User-Id: "" }

    weir:
      chain:
        middlewares: [weir-add-key, weir-ask, weir-drop-key]

    weir-preflight:
      chain:
        middlewares: [weir-no-body, weir-add-key, weir-mark-preflight, weir-ask, weir-drop-key]

    weir-no-body: # a rule cannot see one that is sent in chunks
      buffering: { maxRequestBodyBytes: 1 }

    weir-mark-preflight:
      headers:
        customRequestHeaders: { X-Weir-Preflight: "yes" }

    weir-add-key:
      headers:
        customRequestHeaders:
          X-Weir-Key: {{ env "WEIR_API_KEY" | quote }}
          X-Weir-Max-Wait-Ms: "1000" # Traefik gives up after 30 s
          X-Weir-Preflight: ""
          HTTP2-Settings: "" # an upgrade to h2c needs it, and would be a tunnel for requests that nobody checks

    weir-ask:
      forwardAuth:
        address: http://127.0.0.1:8080/v1/auth
        trustForwardHeader: false
        authRequestHeaders: [X-Weir-Key, X-Weir-Max-Wait-Ms, X-Weir-Preflight, X-User-Id, X-Request-Id, traceparent, Origin, Sec-Fetch-Site]
        # Traefik drops the client's headers that match, and adds Weir's. CGI, WSGI and PHP read X_User_Id
        # as X-User-Id, so this is every spelling of the ticket, and every other one of the user.
        authResponseHeadersRegex: '(?i)^X([\W_]Weir[\W_]Ticket|[^a-z0-9-]User[\W_]Id|-User[^a-z0-9-]Id)$'

    weir-drop-key:
      headers:
        customRequestHeaders: { X-Weir-Key: "", X-Weir-Max-Wait-Ms: "", X-Weir-Preflight: "" }
