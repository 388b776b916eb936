# Traefik 3.7 or later in front of an app, asking Weir about each request. Fails CLOSED, with 500:
# forwardAuth has no other mode.
#
#   WEIR_API_KEY=... traefik --configFile=traefik.yml

global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  web:
    address: 127.0.0.1:8000
    http:
      maxHeaderBytes: 49152 # so that the ids of any request fit in its check
    transport:
      respondingTimeouts: { readTimeout: 1h } # the default cuts an upload off after 60 s

# Traefik makes no request id. Weir logs the one that came with the request, and so does this.
accessLog:
  format: json
  fields:
    headers:
      names: { X-Request-Id: keep, traceparent: keep }

providers:
  file:
    filename: routes.yml
