name: adyen
hosts: ["*-test.adyen.com", "*-live.adyen.com", "*.adyenpayments.com"]
sources:
  - https://docs.adyen.com/development-resources/api-idempotency
  - https://github.com/Adyen/adyen-openapi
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
        - "**/donationCampaigns"
        - "**/originKeys"
        - "**/paymentSession"
        - /a2aissuer-api/*/payments/details
    effect: none
  # These move money, and their descriptions declare no key, so none is sent again.
  - name: unkeyed
    match:
      method: POST
      path:
        - /a2aissuer-api/*/payments/*
        - /capital/*/grants
        - "**/balanceTransfer"
        - "**/balanceTransfers"
        - "**/cashouts"
        - /pal/servlet/Payment/*/adjustAuthorisation
        - /pal/servlet/Payment/*/authorise
        - /pal/servlet/Payment/*/authorise3d*
        - /pal/servlet/Payment/*/cancel
        - /pal/servlet/Payment/*/cancelOrRefund
        - /pal/servlet/Payment/*/capture
        - /pal/servlet/Payment/*/donate
        - /pal/servlet/Payment/*/refund
        - /pal/servlet/Payout/*/payout
        - /pal/servlet/Payout/*/*ThirdParty
        - /pal/servlet/StoredValue/*/issue
        - /pal/servlet/StoredValue/*/load
        - /pal/servlet/StoredValue/*/mergeBalance
        - /cal/services/Fund/*/debitAccountHolder
        - /cal/services/Fund/*/payoutAccountHolder
        - /cal/services/Fund/*/refund*
        - /cal/services/Fund/*/transferFunds
    # The request is already processed or in progress.
    unknown_when: &busy "$[?@.errorCode == '704']"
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
        - "**/transfers/*/returns"
        - /btl/*/grants
    upstream_key:
      header: Idempotency-Key
      ttl: 7d
      source: https://docs.adyen.com/development-resources/api-idempotency
    unknown_when: *busy
