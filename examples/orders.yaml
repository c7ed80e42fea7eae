# A definition for orders.csv: forebay define keyed_orders examples/orders.yaml
schema:
  fields:
    - {name: order_id, type: integer}
    - {name: customer, constraints: {required: true}}
    - {name: postcode, constraints: {pattern: '\d{5}'}}
    - {name: ordered, type: date}
    - {name: quantity, type: integer, constraints: {minimum: 1}}
    - {name: amount, type: number, constraints: {minimum: 0}}
    - {name: paid, type: boolean}
  primaryKey: [order_id]
rules:
  - {check: not paid or amount is not null, message: a paid order needs its amount}
default_mode: upsert
