name: stripe
hosts: [api.stripe.com, files.stripe.com]
sources:
  - https://docs.stripe.com/api/idempotent_requests
routes:
  - name: read
    match:
      method: POST
      path: [/v1/invoices/create_preview, /v1/tax/calculations]
    effect: none
  # These move no money, and what they return is for one holder.
  - name: fresh
    match:
      method: POST
      path:
        - /v1/tokens
        - /v1/ephemeral_keys
        - /v1/account_links
        - /v1/account_sessions
        - /v1/accounts/*/login_links
        - /v1/customer_sessions
        - /v1/billing_portal/sessions
        - /v1/checkout/sessions
        - /v1/terminal/connection_tokens
    effect: none
  # Stripe updates by POST, and a value may be set back to what it was.
  - name: update
    match:
      method: POST
      path:
        - /v1/accounts/*
        - /v1/charges/*
        - /v1/coupons/*
        - /v1/customers/*
        - /v1/invoiceitems/*
        - /v1/invoices/*
        - /v1/issuing/cardholders/*
        - /v1/issuing/cards/*
        - /v1/payment_intents/*
        - /v1/payment_links/*
        - /v1/payment_methods/*
        - /v1/prices/*
        - /v1/products/*
        - /v1/promotion_codes/*
        - /v1/setup_intents/*
        - /v1/subscription_items/*
        - /v1/subscription_schedules/*
        - /v1/subscriptions/*
        - /v1/webhook_endpoints/*
    effect: inflight
    upstream_key: &key
      header: Idempotency-Key
      ttl: 24h
      source: https://docs.stripe.com/api/idempotent_requests
    unknown_when: &busy "$.result.error[?@ == 'idempotency_key_in_use']"
  - name: write
    match: {method: POST}
    upstream_key: *key
    unknown_when: *busy
