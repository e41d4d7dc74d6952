/*
 * text_settings.c
 *	  The built-in settings that decide how values and queries turn into text, and how text is
 *	  read.
 *
 * Built-in functions and the parser read these settings, so the same query can give other rows in
 * another session.  The extension prevents that in two ways.  An object stores its creator's value
 * of every setting in the list, and its query runs under those values (owner.c).  And while the
 * extension writes SQL text or parses it again, some of the settings are "pinned" to constants, so
 * that names resolve alike and constants lose nothing.
 *
 * There are two columns of pinned values.  The delta engine writes and parses its SQL under the
 * stored settings of one table, so it pins only what would not survive that round trip.  An
 * expectation's condition is written in one session and parsed in others, and users read it, so it
 * pins more, and to the usual styles.  Both kinds of text are stored or go into stored hashes, so a
 * pinned value that affects output must not change.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "util/text_settings.h"

/* Labels store the settings in this order, and fingerprints hash them in it. */
const TextSetting text_settings[] = {
	{"search_path", {"pg_catalog, pg_temp", "pg_catalog, pg_temp"}},
	{"TimeZone", .substitute = "GMT"},
	{"timezone_abbreviations", .substitute = "Default"},
	{"DateStyle", {"ISO", "ISO, MDY"}},
	{"IntervalStyle", {"iso_8601", "postgres"}},
	{"extra_float_digits", {"3", "1"}},
	{"bytea_output"},
	{"lc_monetary", {NULL, "C"}, .substitute = "C"},
	{"lc_numeric", .substitute = "C"},
	{"lc_time", .substitute = "C"},
	{"default_text_search_config", .substitute = "pg_catalog.simple"},
	{"xmlbinary"},
	{"xmloption", {"content", "content"}},
	{"array_nulls", {"on", "on"}},
	{"quote_all_identifiers", {NULL, "off"}},
	{"standard_conforming_strings", {"on", "on"}},
	{"transform_null_equals", {NULL, "off"}},
	{NULL},
};

const TextSetting *
text_settings_find(const char *name)
{
	for (const TextSetting *setting = text_settings; setting->name != NULL; setting++)
		if (pg_strcasecmp(name, setting->name) == 0)
			return setting;
	return NULL;
}

int
text_settings_pin(PinnedText text)
{
	int level = NewGUCNestLevel();

	for (const TextSetting *setting = text_settings; setting->name != NULL; setting++)
	{
		const char *value = setting->pinned[text];

		if (value != NULL && strcmp(GetConfigOption(setting->name, false, false), value) != 0)
			set_config_option(setting->name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR, false);
	}
	return level;
}

void
text_settings_unpin(int level)
{
	AtEOXact_GUC(true, level);
}
