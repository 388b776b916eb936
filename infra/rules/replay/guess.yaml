# A first guess at limits for access.log. docs/guides/replay.md goes on from here.
rules:
  - name: per-client
    match: { path: /product/* }
    key: [client]
    rate: 2/s
    burst: 4
  - name: orders
    match: { method: POST, path: /order/* }
    algorithm: leaky_bucket
    rate: 2/s
    queue: { max_wait: 3s, max_size: 100 }
