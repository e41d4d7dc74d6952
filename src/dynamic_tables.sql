\echo Use "CREATE EXTENSION dynamic_tables" to load this file. \quit

CREATE SCHEMA dynamic_tables;
GRANT USAGE ON SCHEMA dynamic_tables TO PUBLIC;

