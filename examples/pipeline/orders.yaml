# The dataset `orders`, and the folder that it pulls its files from.
kind: dataset
name: orders
schema:
  fields:
    - {name: order_id, type: integer}
    - {name: customer, constraints: {required: true}}
    - {name: postcode}
    - {name: ordered, type: date}
    - {name: quantity, type: integer, constraints: {minimum: 1}}
    - {name: amount, type: number}
    - {name: paid, type: boolean}
---
kind: source
name: order_drop
landing: orders/*.csv
settle: 1s
---
kind: store
name: orders
source: order_drop
---
kind: schedule
name: weekday_mornings
stage: orders
cron: 0 30 6 ? * MON-FRI
timezone: Europe/Berlin
downstream: true
