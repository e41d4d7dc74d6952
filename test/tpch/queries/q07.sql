-- Volume shipping
SELECT supp_nation, cust_nation, l_year, sum(volume) AS revenue
FROM (
	SELECT seller.n_name AS supp_nation, buyer.n_name AS cust_nation,
		extract(year FROM l_shipdate) AS l_year, l_extendedprice * (1 - l_discount) AS volume
	FROM supplier, lineitem, orders, customer, nation seller, nation buyer
	WHERE l_suppkey = s_suppkey AND l_orderkey = o_orderkey AND o_custkey = c_custkey
		AND s_nationkey = seller.n_nationkey AND c_nationkey = buyer.n_nationkey
		AND (seller.n_name = 'FRANCE' AND buyer.n_name = 'GERMANY'
			OR seller.n_name = 'GERMANY' AND buyer.n_name = 'FRANCE')
		AND l_shipdate BETWEEN date '1995-01-01' AND date '1996-12-31'
) AS shipping
GROUP BY supp_nation, cust_nation, l_year
ORDER BY supp_nation, cust_nation, l_year
