# What Semel does with a call that no route and no profile describes.
# `semel explain` names the rule that decided. A route overrides any of them.

# The first rule whose conditions all hold decides. A list holds if any item
# does. With `unread`, the body is not even looked at.
rules:
  - name: safe-method
    protocol: rest
    method: [GET, HEAD, OPTIONS, PUT]
    effect: none
    why: the method is safe to repeat
  - name: upgrade
    header: {Upgrade: [websocket, "spdy*", tcp]}
    effect: none
    unread: true
    why: an upgrade opens a connection
  - name: grpc
    protocol: grpc
    effect: none
    unread: true
    why: a gRPC call does not say whether it writes
  - name: grpc-body
    protocol: rest
    header: {Content-Type: ["application/grpc*", "application/connect+*"]}
    effect: none
    unread: true
    why: a gRPC call does not say whether it writes
  - name: git
    header: {Content-Type: ["application/x-git-*", "application/vnd.git-lfs*"]}
    effect: none
    unread: true
    why: git compares references itself
  - name: aws
    header: {Authorization: ["aws4-*", "aws *"]}
    effect: none
    unread: true
    why: AWS reads by POST too, and its SDKs send their own tokens
  - name: aws-presigned
    query: [X-Amz-Signature]
    effect: none
    unread: true
    why: AWS reads by POST too, and its SDKs send their own tokens
  - name: llm
    protocol: llm
    effect: none
    unread: true
    why: inference is not a side effect, and equal prompts are often wanted
  - name: telemetry
    protocol: rest
    path:
      - "**/v1/traces"
      - "**/v1/metrics"
      - "**/v1/logs"
      - "**/v1/traces/ingest"
      - /api/v2/spans
      - /api/*/envelope
      - /api/public/ingestion
      - /loki/api/v1/push
      - /runs/multipart
    effect: none
    unread: true
    why: it is telemetry
  - name: telemetry-host
    protocol: rest
    host:
      - "*.ingest.sentry.io"
      - "*.ingest.*.sentry.io"
      - "*.i.posthog.com"
      - api.smith.langchain.com
      - "*.api.smith.langchain.com"
      - "*intake*.datadoghq.com"
      - "*intake*.datadoghq.eu"
      - api.honeycomb.io
      - api.segment.io
      - "*.google-analytics.com"
    effect: none
    unread: true
    why: it is telemetry
  - name: malformed
    malformed: true
    effect: none
    why: the message could not be decoded
  - name: graphql-query
    trait: graphql-query
    effect: none
    why: a GraphQL query only reads
  - name: notification
    protocol: mcp
    trait: notification
    effect: none
    why: a notification or a response expects no answer
  - name: annotated
    trait: [read-only, idempotent]
    effect: none
    why: its server says that the tool is safe to repeat
  - name: message
    trait: message
    effect: once
    why: a message to an agent starts work
  - name: change
    protocol: rest
    method: [PATCH, DELETE]
    effect: inflight
    why: the same change may be wanted again after another
  - name: read
    method: [POST, tools/call]
    reads_as: read
    effect: none
    why: the name reads as a read or a poll
  - name: fresh
    method: [POST, tools/call]
    reads_as: fresh
    effect: none
    why: the name reads as a login, a claim or an opening, whose answer is for one caller
  - name: command
    method: [POST, tools/call]
    reads_as: command
    effect: inflight
    why: the name reads as a switch, an edit or a command, which may be wanted again
  - name: unclear
    method: [POST, tools/call]
    reads_as: unclear
    effect: inflight
    why: the name could be a read or a write
  - name: post
    protocol: rest
    method: POST
    effect: once
    why: a POST is taken to have a side effect
  - name: write-tool
    method: tools/call
    reads_as: write
    effect: once
    why: the name reads as a write
  - name: tool
    method: tools/call
    effect: inflight
    why: the name does not say what the tool does
  - name: other
    effect: none
    why: it is not a kind of call that has side effects

# A name is split into words, and its first verb decides: create_list writes
# and get_refund reads. Nouns decide only where there is no verb and they agree,
# so refund_status is unclear. Of two clauses, as in get_or_create, the one that
# does more decides. A path is read by its last segment that is not an
# identifier; if that has no known word, by a verb just before it.
words:
  read:
    verbs: [get, fetch, read, retrieve, search, find, lookup, describe, inspect, browse, poll, wait, watch,
      ping, calculate, compute, validate, verify, evaluate, analyze, analyse, explain, compare, suggest,
      autocomplete, translate, summarize, classify, tokenize, embed, rerank, geocode, scrape, download,
      introspect, exists, is, has, whoami, think, mget, msearch, recall]
    nouns: [list, query, queries, status, state, history, info, details, count, stats, statistics, check,
      health, healthz, heartbeat, progress, result, results, view, show, preview, estimate, filter, scan,
      scroll, select, aggregate, balance, availability, summary, version, diff, embeddings, similar,
      recommend, latest, current, screenshot, snapshot, graphql, sql]
  fresh:
    verbs: [login, logon, signin, logout, signout, authenticate, dequeue, pop, receive, consume, acquire,
      pull, take, connect, initialize, generate]
    nouns: [auth, oauth, oauth2, claim, lease, lock, next, nonce, challenge, random, uuid]
  command:
    verbs: [start, stop, restart, pause, resume, toggle, enable, disable, activate, deactivate, turn, open,
      close, reopen, unlock, mute, unmute, execute, exec, eval, invoke, click, press, hover, navigate,
      reload, refresh, reset, clear, flush, sync, retry, rerun, kill, reboot, shutdown, set, unset, put,
      update, upsert, edit, modify, replace, write, save, rename, move, delete, remove, assign, unassign,
      apply, ack, nack]
    nouns: [run, command, cmd, shell, bash, call, test, build, switch, "on", "off", play, type, patch, change,
      scale, release]
  write:
    verbs: [create, add, insert, append, send, submit, publish, pay, buy, sell, withdraw, donate, cancel,
      reserve, register, enroll, notify, enqueue, dispatch, provision, increment, decrement, mint, redeem,
      capture, place, make, upload, sendmail]
    nouns: [book, refund, charge, transfer, purchase, checkout, order, payout, deposit, post, reply, comment,
      invite, schedule, forward, tweet, new]
  # Opening one of these gives each caller its own.
  opened: [token, tokens, session, sessions, thread, threads, conversation, conversations]
  openers: [create, new, open, start, refresh, make, auth, oauth, oauth2, generate]
  conjunctions: [and, or, then]

# In the lists of names below, letter case does not count and * is any text.

# Headers that vary by client or by attempt, and so are not a call's content.
not_content:
  # the connection
  - connection
  - keep-alive
  - proxy-authorization
  - proxy-connection
  - te
  - trailer
  - transfer-encoding
  - upgrade
  - http2-settings
  - expect
  - host
  - via
  - forwarded
  - x-forwarded-for
  - x-forwarded-port
  - x-forwarded-proto
  - x-real-ip
  # Envoy's, but not x-envoy-original-*, which say where a call goes
  - x-envoy-attempt-count
  - x-envoy-decorator-operation
  - x-envoy-downstream-*
  - x-envoy-external-address
  - x-envoy-force-trace
  - x-envoy-internal
  - x-envoy-max-retries
  - x-envoy-peer-*
  - x-envoy-retr*
  - x-envoy-*timeout*
  # how the body is spelled
  - content-type
  - content-length
  - content-encoding
  - content-md5
  - content-digest
  - repr-digest
  - digest
  - x-amz-content-sha256
  # the client
  - accept
  - accept-charset
  - accept-encoding
  - accept-language
  - user-agent
  - "*-user-agent"
  - cache-control
  - pragma
  - dnt
  - origin
  - referer
  - sec-ch-*
  - sec-fetch-*
  - sec-gpc
  - x-requested-with
  - x-stainless-*
  - x-goog-api-client
  - x-stripe-client-*
  # the attempt
  - date
  - x-amz-date
  - request-id
  - x-request-id
  - x-request-start
  - correlation-id
  - x-correlation-id
  - client-request-id
  - x-client-request-id
  - x-ms-client-request-id
  - amz-sdk-*
  - retry-count
  - retry-attempt
  - x-retry-count
  - x-retry-attempt
  # tracing
  - traceparent
  - tracestate
  - baggage
  - b3
  - x-b3-*
  - uber-trace-id
  - sentry-trace
  - newrelic
  - x-trace-id
  - x-span-id
  - x-datadog-*
  - x-amzn-trace-id
  - x-cloud-trace-context
  - langsmith-trace
  # protocols
  - mcp-session-id
  - mcp-protocol-version
  - mcp-method
  - mcp-name
  - mcp-param-*
  - last-event-id
  - a2a-version
  - a2a-extensions
  - x-a2a-extensions
  - grpc-timeout
  - grpc-encoding
  - grpc-accept-encoding
  - grpc-previous-rpc-attempts
  - grpc-trace-bin
  - grpc-tags-bin
  - semel-*

# These say who is calling. They are a call's scope, and are never stored.
credentials:
  headers: [authorization, cookie, "*api-key", "*apikey", "*api_key", "*api-token", "*auth-token",
    "*access-token", x-auth-key, private-token, x-vault-token, x-amz-security-token,
    ocp-apim-subscription-key, x-postmark-server-token, x-functions-key]
  query: [access_token, api_key, api-key, apikey, api_token, auth_token]

# These may say who is calling, or may be what the call is about. They are never
# stored either, but they stay content, so they keep calls apart even in a
# `share` group. In a body, _ and - in a name do not count, nor does depth.
secrets:
  headers: ["*authorization", "*token", "*secret*", "*password", "*passphrase", "*-key", "*signature*", "*-sign",
    "*-auth", "*-jwt", "*assertion", "*credential*", "*hmac*", dpop, set-cookie]
  query: [key, token, "*secret", password, auth, sig, "*signature", "*credential", "*security-token",
    refresh_token, id_token, oauth_token, private_token, subscription-key]
  body: [token, "*apikey", apitoken, accesstoken, authtoken, refreshtoken, idtoken, sessiontoken, bearertoken,
    "*secret", "*secretkey", secretaccesskey, privatekey, "*password", passwd, passphrase, authorization,
    credentials, clientassertion, cvc, cvv]
  # The webhooks of Slack, Discord, Teams and IFTTT, and Telegram's bots.
  paths:
    - /services/T*/B*/{secret}
    - /triggers/*/*/{secret}
    - /workflows/T*/*/*/{secret}
    - /api/webhooks/*/{secret...}
    - /api/v*/webhooks/*/{secret...}
    - /webhookb2/*/IncomingWebhook/{secret...}
    - /trigger/**/with/key/{secret}
    - /bot*:{secret}/*

# A request with one of these is signed: nothing that it already has is changed.
signed:
  authorization: ["aws4-*", "aws *", "signature *", "oauth *", "hawk *", "*hmac*", "sharedkey*", "digest *", "amzn-pay-*"]
  headers: ["*signature*", "*-sign", "*hmac*"]
  query: [sig, "*signature"]

# Idempotency keys that a library makes anew for each call. Any other key was
# chosen by the application, and tells its calls apart.
attempt_keys:
  # a random (version 4) UUID, bare or as Stripe's and Stainless's SDKs send it
  - '(?i)^((stripe|stainless)-[a-z]+-retry-)?[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$'
  # stripe-go: the time in nanoseconds, and six random characters
  - '^[0-9]{19}_[0-9A-Za-z_-]{6}$'
