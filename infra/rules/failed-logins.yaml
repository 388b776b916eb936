ignore_case: [account]
rules:
  - name: account-failures
    match: { method: POST, path: /login }
    key: [account]
    algorithm: sliding_window
    rate: 5/15m
    reset_on: [204]
    refund_on: [5xx]
  - name: address-failures # one address that tries many accounts
    match: { method: POST, path: /login }
    key: [ip]
    algorithm: sliding_window
    rate: 20/15m
    refund_on: [204, 5xx]
