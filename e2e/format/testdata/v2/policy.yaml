window: 18250d
retention: 18250d
tasks: {idle: 18250d, deadline: 18250d}
limits: {parse: 4KiB, stored_request: 2KiB, result: 2KiB}
routes:
  - name: book
    match: {host: shop.test, method: POST, path: /bookings}
    compensate: {path: "/bookings/{id}/cancel", params: {id: $.result.id}}
  - name: rent
    match: {host: shop.test, method: POST, path: /rentals}
    compensate: {path: /rentals/broken, body: {id: $.result.id}}
  - name: refund
    match: {host: shop.test, method: POST, path: "/orders/{order}/refunds"}
    share: billing
    same_by: {order: $.path.order, amount: $.body.amount}
  - name: refund-tool
    match: {protocol: mcp, name: refund_order}
    operation: refund
    share: billing
    same_by: {order: $.body.order, amount: $.body.amount}
  - name: invite
    match: {host: shop.test, path: /invitations}
    ignore: [$.body.note]
    fields: {$.body.email: {fold: [trim, lower]}, $.body.roles: {set: true}}
  - {name: keyed, match: {host: shop.test, path: /keyed}, caller_key: trust}
  - {name: claim, match: {host: shop.test, path: /claims}, effect: exclusive, same_by: {ticket: $.body.ticket}}
  - {name: doubtful, match: {host: shop.test, path: [/broken, /hung]}}
  - {name: report, match: {host: shop.test, path: [/reports, /exports]}}
  - {name: watched, match: {host: shop.test, path: /watched}, mode: observe}
  - name: delegate
    match: {host: shop.test, path: /jobs}
    text: {field: $.body.text, on_similar: hold, templates: {transfer: ["send {amount:number} won to {payee}"]}}
  - {name: think, match: {protocol: llm}}
  - {name: transfer, match: {protocol: grpc, name: bank.v1.Payments/Transfer}}
resources:
  - {name: document, match: {host: shop.test, path: "/documents/{id}"}, on_conflict: merge, settles_in: 18250d}
memory:
  - {use: mem0, host: memory.test}
