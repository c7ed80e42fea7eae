# An analysis of `orders`, the dataset that it fills, and a view of that.
kind: dataset
name: daily_sales
schema:
  fields:
    - {name: day, type: date}
    - {name: orders, type: integer}
    - {name: revenue, type: number}
  primaryKey: [day]
---
kind: analysis
name: daily_sales
inputs: [orders]
sql: |
  SELECT ordered AS day, count(*) AS orders, coalesce(sum(amount), 0) AS revenue
  FROM orders GROUP BY ordered ORDER BY ordered
---
kind: view
name: best_days
input: daily_sales
columns: [day, revenue]
where: revenue >= 300
