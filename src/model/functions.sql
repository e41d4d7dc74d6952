-- These functions are volatile, since only a dynamic table stores their answers.  The names of their
-- arguments are part of what identifies a stored answer, and must not change.
CREATE FUNCTION dynamic_tables.ai_complete(model text, prompt text, options jsonb DEFAULT '{}') RETURNS text
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_complete(text, text, jsonb) IS 'have a model answer a prompt';

-- A call that fits both forms of ai_complete() goes to the first, since text is preferred to bpchar.
CREATE FUNCTION dynamic_tables.ai_complete(model bpchar, prompt text, options jsonb DEFAULT '{}', response_format jsonb DEFAULT '{}',
	show_details boolean DEFAULT false) RETURNS jsonb
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_complete(bpchar, text, jsonb, jsonb, boolean) IS 'have a model answer a prompt with JSON';

-- Where an argument may be JSON or an array, a quoted literal goes to the function that takes text.
CREATE FUNCTION dynamic_tables.ai_extract(model text, input text, response_format jsonb, options jsonb DEFAULT '{}') RETURNS jsonb
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_extract(text, text, jsonb, jsonb) IS 'answer questions from a text, or fill in a schema';

CREATE FUNCTION dynamic_tables.ai_extract(model text, input text, response_format text[], options jsonb DEFAULT '{}') RETURNS jsonb
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_extract(text, text, text[], jsonb) IS 'answer questions from a text, or fill in a schema';

CREATE FUNCTION dynamic_tables.ai_extract(model text, input text, response_format text, options jsonb DEFAULT '{}') RETURNS jsonb
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_extract(text, text, text, jsonb) IS 'answer questions from a text, or fill in a schema';

CREATE FUNCTION dynamic_tables.ai_classify(model text, input text, categories jsonb, options jsonb DEFAULT '{}') RETURNS jsonb
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_classify(text, text, jsonb, jsonb) IS 'give a text the label of a category';

CREATE FUNCTION dynamic_tables.ai_classify(model text, input text, categories text[], options jsonb DEFAULT '{}') RETURNS jsonb
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_classify(text, text, text[], jsonb) IS 'give a text the label of a category';

CREATE FUNCTION dynamic_tables.ai_classify(model text, input text, categories text, options jsonb DEFAULT '{}') RETURNS jsonb
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_classify(text, text, text, jsonb) IS 'give a text the label of a category';

CREATE FUNCTION dynamic_tables.ai_filter(model text, input text, condition text DEFAULT '', options jsonb DEFAULT '{}') RETURNS boolean
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_filter(text, text, text, jsonb) IS 'decide whether a condition holds for a text';

CREATE FUNCTION dynamic_tables.ai_sentiment(model text, input text, categories text[] DEFAULT '{}', options jsonb DEFAULT '{}') RETURNS jsonb
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_sentiment(text, text, text[], jsonb) IS 'give the sentiment of a text, overall and towards each category';

CREATE FUNCTION dynamic_tables.ai_sentiment(model text, input text, categories jsonb, options jsonb DEFAULT '{}') RETURNS jsonb
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_sentiment(text, text, jsonb, jsonb) IS 'give the sentiment of a text, overall and towards each category';

CREATE FUNCTION dynamic_tables.ai_sentiment(model text, input text, categories text, options jsonb DEFAULT '{}') RETURNS jsonb
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_sentiment(text, text, text, jsonb) IS 'give the sentiment of a text, overall and towards each category';

CREATE FUNCTION dynamic_tables.ai_sentiment_score(model text, input text, options jsonb DEFAULT '{}') RETURNS double precision
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_sentiment_score(text, text, jsonb) IS 'score the sentiment of a text from -1 to 1';

CREATE FUNCTION dynamic_tables.ai_summarize(model text, input text, options jsonb DEFAULT '{}') RETURNS text
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_summarize(text, text, jsonb) IS 'summarize a text';

CREATE FUNCTION dynamic_tables.ai_translate(model text, input text, source_language text, target_language text,
	options jsonb DEFAULT '{}') RETURNS text
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_translate(text, text, text, text, jsonb) IS 'translate a text';

CREATE FUNCTION dynamic_tables.ai_embed(model text, input text, options jsonb DEFAULT '{}') RETURNS real[]
	LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'dt_ai_function';
COMMENT ON FUNCTION dynamic_tables.ai_embed(text, text, jsonb) IS 'give the embedding of a text';

CREATE FUNCTION dynamic_tables.ask(
	model text,
	question text,
	tables regclass[],
	timeout interval DEFAULT '30 seconds',
	max_rows integer DEFAULT 1000,
	OUT sql text,
	OUT rows jsonb,
	OUT truncated boolean)
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_ask';
COMMENT ON FUNCTION dynamic_tables.ask IS 'have a model write a query for a question about some tables, and run it';

CREATE FUNCTION dynamic_tables.forget_answers(name text, failed_only boolean DEFAULT true) RETURNS bigint
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_forget_answers';
COMMENT ON FUNCTION dynamic_tables.forget_answers IS 'drop the answers that a dynamic table has stored, and ask again';
