-- The application, as a script for pgbench:
--   pgbench --no-vacuum --rate 500 --time 60 --file writer.sql

\set customer random(1, 5000)
\set product random(1, 200)
\set quantity random(1, 3)
\set dice random(1, 1000)

INSERT INTO raw_events (payload)
VALUES (jsonb_build_object(
	'type', CASE WHEN :dice <= 600 THEN 'view' WHEN :dice <= 850 THEN 'cart' ELSE 'purchase' END,
	'customer', jsonb_build_object('id', :customer, 'robot', :customer % 20 = 0),
	'product', :product,
	'quantity', :quantity));

-- Now and then an event is withdrawn, or a price changes.
\if :dice % 50 = 0
	DELETE FROM raw_events WHERE id = :customer;
\elif :dice = 1
	UPDATE products SET price = price + 1 WHERE id = :product;
\endif
