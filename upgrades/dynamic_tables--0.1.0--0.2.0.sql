\echo Use "ALTER EXTENSION dynamic_tables UPDATE" to load this file. \quit
