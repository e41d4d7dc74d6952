-- Discounted revenue.  As in the specification, each arm repeats the join's condition.
SELECT sum(l_extendedprice * (1 - l_discount)) AS revenue
FROM lineitem, part
WHERE (l_partkey = p_partkey AND p_brand = 'Brand#12' AND p_size BETWEEN 1 AND 5
		AND p_container IN ('SM CASE', 'SM BOX', 'SM PACK', 'SM PKG') AND l_quantity BETWEEN 1 AND 11
		AND l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON')
	OR (l_partkey = p_partkey AND p_brand = 'Brand#23' AND p_size BETWEEN 1 AND 10
		AND p_container IN ('MED BAG', 'MED BOX', 'MED PKG', 'MED PACK') AND l_quantity BETWEEN 10 AND 20
		AND l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON')
	OR (l_partkey = p_partkey AND p_brand = 'Brand#34' AND p_size BETWEEN 1 AND 15
		AND p_container IN ('LG CASE', 'LG BOX', 'LG PACK', 'LG PKG') AND l_quantity BETWEEN 20 AND 30
		AND l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON')
