-- Suppliers who kept orders waiting
SELECT s_name, count(*) AS numwait
FROM supplier, lineitem late, orders, nation
WHERE late.l_suppkey = s_suppkey AND late.l_orderkey = o_orderkey AND s_nationkey = n_nationkey
	AND n_name = 'SAUDI ARABIA' AND o_orderstatus = 'F' AND late.l_receiptdate > late.l_commitdate
	AND EXISTS (
		SELECT * FROM lineitem other
		WHERE other.l_orderkey = late.l_orderkey AND other.l_suppkey <> late.l_suppkey)
	AND NOT EXISTS (
		SELECT * FROM lineitem other
		WHERE other.l_orderkey = late.l_orderkey AND other.l_suppkey <> late.l_suppkey
			AND other.l_receiptdate > other.l_commitdate)
GROUP BY s_name
ORDER BY numwait DESC, s_name
LIMIT 100
