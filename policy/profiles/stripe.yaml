name: stripe
hosts: [api.stripe.com]
sources:
  - https://docs.stripe.com/api/idempotent_requests
routes:
  - name: write
    match: {method: POST}
    upstream_key:
      header: Idempotency-Key
      ttl: 24h
      source: https://docs.stripe.com/api/idempotent_requests
