# forebay apply examples/scenario
# forebay scenario run quote -p customer="Weir Cycles" -p discount=0.1 --data examples/scenario/basket.json
kind: model
name: basket_line
columns:
  - {name: article, constraints: {required: true}}
  - {name: quantity, type: integer, constraints: {required: true, minimum: 1}}
  - {name: price, type: number, constraints: {required: true}}
---
kind: specification
name: total_basket
sql: |
  SELECT ${forebay.job} AS quote, ${customer} AS customer, sum(quantity) AS articles,
         round(sum(quantity * price) * (1 - ${discount}::numeric), 2) AS total
  FROM basket
target: {dataset: quotes}
---
kind: scenario
name: quote
parameters:
  customer: null
  discount: "0"
inputs:
  - {name: basket, model: basket_line, temporary: true}
operations:
  - {id: check, type: check, input: basket, unique: [article], min_rows: 1}
  - {id: rebate, type: sql, sql: UPDATE basket SET price = price * 0.95 WHERE quantity >= 100}
  - {id: total, type: specification, specification: total_basket}
