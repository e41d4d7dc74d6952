-- A web shop's events, from raw JSON to figures for a dashboard:
--
--   raw_events → events ─┬→ purchases ─┬→ revenue_by_category
--                        │  products ↗ └→ customer_spending
--                        └→ funnel

CREATE EXTENSION IF NOT EXISTS dynamic_tables;

-- Raw: ordinary tables, which the application writes.

CREATE TABLE raw_events (
	id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	payload jsonb NOT NULL
);

CREATE TABLE products (
	id int PRIMARY KEY,
	category text NOT NULL,
	price numeric(8, 2) NOT NULL
);

INSERT INTO products
SELECT i, (ARRAY['books', 'garden', 'music', 'tools'])[1 + i % 4], 4.99 + i % 40
FROM generate_series(1, 200) AS i;

-- Silver: typed and cleaned.  Refreshed whenever a gold table needs them.

CREATE MATERIALIZED VIEW events WITH (dynamic_tables.target_lag = 'downstream') AS
SELECT id,
	   payload ->> 'type' AS type,
	   (payload #>> '{customer, id}')::int AS customer_id,
	   (payload ->> 'product')::int AS product_id,
	   (payload ->> 'quantity')::int AS quantity
FROM raw_events
WHERE NOT payload @> '{"customer": {"robot": true}}';

CREATE INDEX ON events (product_id);

CREATE MATERIALIZED VIEW purchases WITH (dynamic_tables.target_lag = 'downstream') AS
SELECT e.id, e.customer_id, p.category, e.quantity * p.price AS amount
FROM events AS e JOIN products AS p ON p.id = e.product_id
WHERE e.type = 'purchase';

CREATE INDEX ON purchases (customer_id);

-- Gold: each with the lag that its readers can bear.

CREATE MATERIALIZED VIEW revenue_by_category WITH (dynamic_tables.target_lag = '500 ms') AS
SELECT category, count(*) AS purchases, sum(amount) AS revenue, round(avg(amount), 2) AS average
FROM purchases
GROUP BY category;

CREATE MATERIALIZED VIEW funnel WITH (dynamic_tables.target_lag = '2 seconds') AS
SELECT type, count(*) AS events
FROM events
GROUP BY type;

CREATE MATERIALIZED VIEW customer_spending WITH (dynamic_tables.target_lag = '5 seconds') AS
SELECT customer_id, sum(amount) AS spent, max(amount) AS largest
FROM purchases
GROUP BY customer_id;
