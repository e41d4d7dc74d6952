/*
 * warehouse.c
 *	  CREATE, ALTER and DROP WAREHOUSE.
 */
#include "postgres.h"

#include "snowflake/statements/command.h"

static const OptionSpec warehouse_options[] = {
	{"warehouse_size", OPTION_TEXT, "size"},
	{"max_concurrency_level|max_workers", OPTION_INTEGER, "max_workers"},
	{"settings", OPTION_TEXT, "settings"},
	{"auto_suspend|auto_resume|initially_suspended", OPTION_IGNORED, "Workers start when there is work, and exit when idle."},
	{"warehouse_type|min_cluster_count|max_cluster_count|scaling_policy|resource_monitor|resource_constraint|generation|"
	 "enable_query_acceleration|query_acceleration_max_scale_factor|wait_for_completion|statement_queued_timeout_in_seconds",
	 OPTION_IGNORED},
	{"statement_timeout_in_seconds", OPTION_IGNORED, "A task has USER_TASK_TIMEOUT_MS."},
	{NULL},
};

static const struct
{
	const char *names;
	const char *workers;
} sizes[] = {
	{"xsmall", "1"},
	{"small", "2"},
	{"medium", "4"},
	{"large|xlarge|xxlarge|x2large|2xlarge|xxxlarge|x3large|3xlarge|x4large|4xlarge|x5large|5xlarge|x6large|6xlarge", "8"},
};

static const char *
workers_of_size(const ScriptOption *size)
{
	char *name = palloc0(strlen(size->text) + 1);
	int length = 0;

	for (const char *c = size->text; *c != '\0'; c++)
		if (*c != '-' && *c != ' ')
			name[length++] = (char) pg_ascii_tolower((unsigned char) *c);
	for (size_t i = 0; i < lengthof(sizes); i++)
		if (token_is(&(Token){.kind = TOKEN_WORD, .value = name}, sizes[i].names))
			return sizes[i].workers;
	sf_error(size->token, ERRCODE_INVALID_PARAMETER_VALUE, psprintf("invalid value \"%s\" for option WAREHOUSE_SIZE", size->text), NULL);
}

static const char *
read_arguments(ScriptCommand *command)
{
	List *options = sf_options_read(command->scope, &command->rest, warehouse_options);
	ScriptOption *size = sf_options_take(&options, "size");
	ScriptOption *workers = sf_options_take(&options, "max_workers");

	span_expect_end(command->rest);
	if (size != NULL && workers != NULL)
		sf_ignore(size->token, "option WAREHOUSE_SIZE", "The number of workers is given.");
	if (size != NULL || workers != NULL)
		sf_options_add(&options, "max_workers", workers != NULL ? workers->sql : workers_of_size(size));
	return sf_options_arguments(options);
}

const char *
sf_create_warehouse(ScriptCommand *command)
{
	ObjectName name = command_name(command);

	if (!span_at(command->rest, "with tag"))
		(void) span_accept(&command->rest, "with");
	return command_call(command->scope, psprintf("dynamic_tables.create_warehouse(%s%s%s)", name_literal(name),
												 read_arguments(command), sf_options_creation(command)));
}

static const char *
unset_arguments(TokenSpan names)
{
	List *options = sf_options_read_unset(names, warehouse_options);
	List *defaults = NIL;
	bool has_size = sf_options_take(&options, "size") != NULL;

	if (sf_options_take(&options, "max_workers") != NULL || has_size)
		sf_options_add(&defaults, "max_workers", "1");
	if (sf_options_take(&options, "settings") != NULL)
		sf_options_add(&defaults, "settings", "'{}'");
	if (sf_options_take(&options, "comment") != NULL)
		sf_options_add(&defaults, "comment", "''");
	return sf_options_arguments(defaults);
}

const char *
sf_alter_warehouse(ScriptCommand *command)
{
	ObjectName name = command_name(command);
	TokenSpan *rest = &command->rest;
	const char *arguments;

	if (span_at(*rest, "suspend|resume"))
	{
		sf_ignore(rest->first, psprintf("ALTER WAREHOUSE ... %s", sf_keywords(*rest, 1)),
				  "Workers start when there is work, and exit when idle.");
		return "";
	}
	if (!span_at(*rest, "set|unset"))
		sf_refuse(rest->first, psprintf("ALTER WAREHOUSE ... %s", sf_keywords(*rest, 1)), NULL);
	command_prepare_if(command);
	arguments = token_is(span_next(rest), "set") ? read_arguments(command) : unset_arguments(*rest);
	if (*arguments == '\0')
		return "";
	return command_if(command, psprintf("EXISTS (SELECT FROM dynamic_tables.warehouses WHERE name = %s)", sql_literal(name.name)),
					  command_call(command->scope, psprintf("dynamic_tables.alter_warehouse(%s%s)", name_literal(name), arguments)));
}

const char *
sf_drop_warehouse(ScriptCommand *command)
{
	ObjectName name = command_name(command);

	span_expect_end(command->rest);
	return command_call(command->scope,
						psprintf(SF "drop_warehouse(%s, if_exists => %s)", name_literal(name), command->if_exists ? "true" : "false"));
}
