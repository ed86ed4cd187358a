name: adyen
hosts: ["*-test.adyen.com", "*-live.adyen.com", "*.adyenpayments.com"]
sources:
  - https://docs.adyen.com/development-resources/api-idempotency
routes:
  - name: read
    match:
      method: POST
      path:
        - "**/paymentMethods"
        - "**/paymentMethods/balance"
        - "**/cardDetails"
        - "**/listRecurringDetails"
        - "**/sessions"
    effect: none
  - name: write
    match:
      method: POST
      path:
        - "**/payments"
        - "**/payments/**"
        - "**/cancels"
        - "**/donations"
        - "**/orders"
        - "**/orders/cancel"
        - "**/paymentLinks"
        - "**/transfers"
        - /pal/servlet/Payment/*/authorise
        - /pal/servlet/Payment/*/capture
        - /pal/servlet/Payment/*/refund
        - /pal/servlet/Payment/*/cancel
        - /pal/servlet/Payment/*/cancelOrRefund
    upstream_key:
      header: Idempotency-Key
      ttl: 7d
      source: https://docs.adyen.com/development-resources/api-idempotency
    # The request is already processed or in progress.
    unknown_when: "$[?@.errorCode == '704']"
