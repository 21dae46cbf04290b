CREATE MATERIALIZED VIEW kept AS
SELECT o.id, o.customer, o.status, o.total - coalesce(r.amount, 0) AS total
FROM orders o LEFT JOIN (SELECT order_id, sum(amount) AS amount FROM refunds GROUP BY 1) r ON r.order_id = o.id;

-- A customer who moves takes all their orders to the new country.
CREATE MATERIALIZED VIEW revenue AS
SELECT c.country, k.status, count(*) AS orders, sum(k.total) AS total
FROM kept k JOIN customers c ON c.id = k.customer GROUP BY 1, 2;

CREATE MATERIALIZED VIEW best_customers AS
SELECT * FROM (
  SELECT c.country, c.name, sum(k.total) AS total, rank() OVER (PARTITION BY c.country ORDER BY sum(k.total) DESC) AS place
  FROM kept k JOIN customers c ON c.id = k.customer GROUP BY c.id, c.country, c.name
) ranked WHERE place <= 3;

CREATE MATERIALIZED VIEW without_orders AS
SELECT id, name FROM customers c WHERE NOT EXISTS (SELECT 1 FROM orders WHERE customer = c.id);

-- This one reads all versions, and not the current rows.
CREATE MATERIALIZED VIEW activity AS
SELECT CASE WHEN _deleted THEN 'deleted' ELSE status END AS change, count(*) AS events FROM changes('orders') GROUP BY 1;
