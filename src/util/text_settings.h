/*
 * text_settings.h
 *	  The built-in settings that decide how values and queries turn into text, and how text is
 *	  read.
 */
#ifndef DT_UTIL_TEXT_SETTINGS_H
#define DT_UTIL_TEXT_SETTINGS_H

/* The kinds of SQL text that the extension writes in order to parse them again. */
typedef enum PinnedText
{
	PIN_FOR_DELTA_SQL, /* the SQL that the delta engine writes and parses */
	PIN_FOR_CONDITION  /* the condition of an expectation, as a label stores it */
} PinnedText;

typedef struct TextSetting
{
	const char *name;

	/* The value that text_settings_pin() gives it for each kind of text; NULL leaves it as it is. */
	const char *pinned[PIN_FOR_CONDITION + 1];

	/*
	 * If its values name something that another server may lack, such as a locale: a value that
	 * every server has.  Otherwise NULL.
	 */
	const char *substitute;
} TextSetting;

/* The list ends with an entry whose name is NULL. */
extern const TextSetting text_settings[];

/* Returns NULL if the name, in any case, is not in the list. */
extern const TextSetting *text_settings_find(const char *name);

/*
 * Give the settings their pinned values, until the result is passed to text_settings_unpin() or an
 * error is rolled back.  Write and parse the text in between, but plan and run it outside.
 */
extern int text_settings_pin(PinnedText text);
extern void text_settings_unpin(int level);

#endif
