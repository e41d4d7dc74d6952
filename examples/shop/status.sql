-- Lag, the latest refreshes and one result.

SELECT name, target_lag, date_trunc('milliseconds', current_lag) AS current_lag, refresh_mode, rows
FROM dynamic_tables.tables
ORDER BY name;

SELECT refresh_start_time::time(3) AS started, name, refresh_action AS action,
	   rows_inserted AS inserted, rows_deleted AS deleted,
	   round(1000 * extract(epoch FROM refresh_end_time - refresh_start_time), 1) AS ms
FROM dynamic_tables.refresh_history(result_limit => 5);

SELECT * FROM revenue_by_category ORDER BY category;
