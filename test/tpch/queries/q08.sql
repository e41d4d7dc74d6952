-- National market share
SELECT o_year, sum(CASE WHEN nation = 'BRAZIL' THEN volume ELSE 0 END) / sum(volume) AS mkt_share
FROM (
	SELECT extract(year FROM o_orderdate) AS o_year, l_extendedprice * (1 - l_discount) AS volume,
		seller.n_name AS nation
	FROM part, supplier, lineitem, orders, customer, nation buyer, nation seller, region
	WHERE l_partkey = p_partkey AND l_suppkey = s_suppkey AND l_orderkey = o_orderkey
		AND o_custkey = c_custkey AND c_nationkey = buyer.n_nationkey
		AND buyer.n_regionkey = r_regionkey AND s_nationkey = seller.n_nationkey
		AND r_name = 'AMERICA' AND p_type = 'ECONOMY ANODIZED STEEL'
		AND o_orderdate BETWEEN date '1995-01-01' AND date '1996-12-31'
) AS sales
GROUP BY o_year
ORDER BY o_year
