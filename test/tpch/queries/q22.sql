-- Global sales opportunity
SELECT cntrycode, count(*) AS numcust, sum(c_acctbal) AS totacctbal
FROM (
	SELECT substring(c_phone FROM 1 FOR 2) AS cntrycode, c_acctbal
	FROM customer
	WHERE substring(c_phone FROM 1 FOR 2) IN ('13', '17', '18', '23', '29', '30', '31')
		AND c_acctbal > (
			SELECT avg(c_acctbal)
			FROM customer
			WHERE c_acctbal > 0.00
				AND substring(c_phone FROM 1 FOR 2) IN ('13', '17', '18', '23', '29', '30', '31'))
		AND NOT EXISTS (SELECT * FROM orders WHERE o_custkey = c_custkey)
) AS prospects
GROUP BY cntrycode
ORDER BY cntrycode
