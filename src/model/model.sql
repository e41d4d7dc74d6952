CREATE MATERIALIZED VIEW dynamic_tables._model_keys AS
SELECT NULL::oid AS id, NULL::text AS secret
WITH NO DATA;
CREATE UNIQUE INDEX _model_keys_key ON dynamic_tables._model_keys (id);
ALTER MATERIALIZED VIEW dynamic_tables._model_keys ALTER secret SET STATISTICS 0;

CREATE FUNCTION dynamic_tables._validate_model(text[], oid) RETURNS void
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_validate_model';

CREATE FOREIGN DATA WRAPPER dynamic_tables_model VALIDATOR dynamic_tables._validate_model;
COMMENT ON FOREIGN DATA WRAPPER dynamic_tables_model IS 'each of its servers is a language model';
GRANT USAGE ON FOREIGN DATA WRAPPER dynamic_tables_model TO pg_execute_server_program;

CREATE FUNCTION dynamic_tables.create_model(
	name text,
	url text,
	model text DEFAULT NULL,
	api_key text DEFAULT NULL,
	api_key_file text DEFAULT NULL,
	on_error text DEFAULT NULL,
	timeout interval DEFAULT NULL,
	max_retries integer DEFAULT NULL,
	max_concurrency integer DEFAULT NULL,
	max_calls_per_refresh integer DEFAULT NULL,
	max_tokens integer DEFAULT NULL,
	max_reply_bytes integer DEFAULT NULL,
	comment text DEFAULT NULL,
	or_replace boolean DEFAULT false,
	if_not_exists boolean DEFAULT false) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_create_model';
COMMENT ON FUNCTION dynamic_tables.create_model IS 'name a model on an OpenAI-compatible server';

CREATE FUNCTION dynamic_tables.alter_model(
	name text,
	url text DEFAULT NULL,
	model text DEFAULT NULL,
	api_key text DEFAULT NULL,
	api_key_file text DEFAULT NULL,
	on_error text DEFAULT NULL,
	timeout interval DEFAULT NULL,
	max_retries integer DEFAULT NULL,
	max_concurrency integer DEFAULT NULL,
	max_calls_per_refresh integer DEFAULT NULL,
	max_tokens integer DEFAULT NULL,
	max_reply_bytes integer DEFAULT NULL,
	comment text DEFAULT NULL) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_alter_model';
COMMENT ON FUNCTION dynamic_tables.alter_model IS 'change the options of a model that are given';

CREATE FUNCTION dynamic_tables.drop_model(name text, if_exists boolean DEFAULT false) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_drop_model';
COMMENT ON FUNCTION dynamic_tables.drop_model IS 'drop a model';

CREATE FUNCTION dynamic_tables.default_model() RETURNS text
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'dt_default_model';
COMMENT ON FUNCTION dynamic_tables.default_model IS 'the model of the Snowflake functions that name none';

CREATE FUNCTION dynamic_tables._models()
	RETURNS TABLE (oid oid, name text, owner text, url text, model text, has_key boolean, on_error text, timeout interval,
		max_retries integer, max_concurrency integer, max_calls_per_refresh integer, max_tokens integer,
		max_reply_bytes integer)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_models';

CREATE VIEW dynamic_tables.models AS
SELECT name, owner, url, model, has_key, on_error, timeout, max_retries, max_concurrency, max_calls_per_refresh,
	max_tokens, max_reply_bytes, pg_catalog.obj_description(oid, 'pg_foreign_server'::name) AS comment
FROM dynamic_tables._models();
GRANT SELECT ON dynamic_tables.models TO PUBLIC;
COMMENT ON VIEW dynamic_tables.models IS 'each language model';

CREATE FUNCTION dynamic_tables._model_usage()
	RETURNS TABLE (name text, role text, calls bigint, failed_calls bigint, prompt_tokens bigint, completion_tokens bigint,
		total_tokens bigint, since timestamptz, last_call timestamptz, last_error text)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_model_usage';

CREATE VIEW dynamic_tables.model_usage AS SELECT * FROM dynamic_tables._model_usage();
GRANT SELECT ON dynamic_tables.model_usage TO PUBLIC;
COMMENT ON VIEW dynamic_tables.model_usage IS 'the calls and tokens of each model and role';
