/*
 * fuzz.c
 *	  A seeded, coverage-guided fuzzer of the translator of Snowflake scripts.
 *
 * test/t/171_snowflake_fuzz.pl builds it with the translator, under sanitizers.
 * AddressSanitizer cannot see into a memory context, so the linker sends most
 * of the translator's allocations here, to malloc().
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "common/pg_prng.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "util/attempt.h"
#include "snowflake/statements/command.h"

PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(fuzz_translator);

#define MAX_INPUT 4000
#define EDGES (1 << 16)

extern void __sanitizer_cov_trace_pc(void);
extern void __sanitizer_set_death_callback(void (*callback)(void));
extern void *__wrap_palloc(Size size);
extern void *__wrap_palloc_extended(Size size, int flags);
extern char *__wrap_pnstrdup(const char *text, Size length);
extern char *__wrap_pstrdup(const char *text);
extern char *__wrap_psprintf(const char *format, ...) pg_attribute_printf(1, 2);

static pg_prng_state dice;
static const char *current_input;
static bool edges[EDGES];
static int edge_count;
static void **blocks;
static size_t block_count;
static size_t block_room;

void
__sanitizer_cov_trace_pc(void)
{
	/* Relative, so that a run does not depend on where the library is loaded. */
	bool *edge = &edges[((uintptr_t) __builtin_return_address(0) - (uintptr_t) &fuzz_translator) / 4 % EDGES];

	edge_count += !*edge;
	*edge = true;
}

void *
__wrap_palloc(Size size)
{
	if (block_count == block_room)
	{
		void **more = realloc(blocks, (block_room = 2 * block_room + 1024) * sizeof(void *));

		if (more == NULL)
			abort();
		blocks = more;
	}
	return blocks[block_count++] = malloc(size);
}

void *
__wrap_palloc_extended(Size size, int flags)
{
	return __wrap_palloc(size);
}

char *
__wrap_pnstrdup(const char *text, Size length)
{
	char *copy;

	length = strnlen(text, length);
	copy = memcpy(__wrap_palloc(length + 1), text, length);
	copy[length] = '\0';
	return copy;
}

char *
__wrap_pstrdup(const char *text)
{
	return __wrap_pnstrdup(text, strlen(text));
}

char *
__wrap_psprintf(const char *format, ...)
{
	va_list arguments;
	char *text;
	int length;

	va_start(arguments, format);
	length = vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);
	text = __wrap_palloc(length + 1);
	va_start(arguments, format);
	(void) vsnprintf(text, length + 1, format, arguments);
	va_end(arguments);
	return text;
}

/* All that the translator needs of the other layers, which are not loaded from here. */
void
error_locate_in(void *text)
{
	internalerrposition(geterrposition());
	internalerrquery(text);
}

static void
log_input(void)
{
	fprintf(stderr, "the input was: %s\n", current_input);
}

static int
roll(size_t sides)
{
	return (int) pg_prng_uint64_range(&dice, 0, sides - 1);
}

/* At or after a position, the next that is not inside a word or a character. */
static int
boundary(const char *text, int position)
{
	position = Min(position, (int) strlen(text));
	while (isalpha((unsigned char) text[position]) || IS_HIGHBIT_SET(text[position]))
		position++;
	return position;
}

/* Replace a piece with nothing, with something awkward, or with a piece of another script. */
static char *
mutate(const char *text, List *corpus)
{
	static const char *const awkward[] = {
		"(", ")", "()", "[", "]", "{", "}", ",", ";", ":", "::", ".", "'", "''", "\"", "\\", "$", "$$", "$1", "/*", "//", "\r",
		"\1", "\2", "*", "/", "-", "=", "=>", " AS ", " CASE ", " END ", " BEGIN ", " NULL ", "'\\u12'", "\xEF\xBB\xBF"};
	const char *other = list_nth(corpus, roll(list_length(corpus)));
	int start = boundary(text, roll(strlen(text) + 1));
	int end = roll(12) == 0 ? (int) strlen(text) : boundary(text, start + roll(3) * roll(12));
	int from = boundary(other, roll(strlen(other) + 1));
	StringInfoData out;

	initStringInfo(&out);
	appendBinaryStringInfo(&out, text, start);
	if (roll(3) == 0)
		appendStringInfoString(&out, awkward[roll(lengthof(awkward))]);
	else if (roll(3) > 0)
		appendBinaryStringInfo(&out, other + from, boundary(other, from + roll(40)) - from);
	appendStringInfoString(&out, text + end);
	return out.data;
}

static void
translate_script(const char *text)
{
	Lexer lexer = lexer_open(__wrap_pstrdup(text));
	ScriptSession session = {.memory = CurrentMemoryContext};
	TokenSpan span;

	while (split_next_statement(&lexer, &span))
	{
		ScriptStatement statement = {.mode = SCRIPT_TRANSLATED, .session = &session};
		ScriptScope scope = {.statement = &statement};
		size_t size = (span_length(span) + 1) * sizeof(Token);
		const Token *tokens = memcpy(__wrap_palloc(size), span.first, size);

		/* With no room after the last token, reading past it is caught. */
		span = (TokenSpan){tokens, tokens + span_length(span)};
		command_warn_of_updates(span);
		(void) sql_check_syntax(command_translate(&scope, span));
	}
}

/* Returns whether it was translated.  A refusal must have a code and a place. */
static bool
attempt(const char *text)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		translate_script(text);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	while (block_count > 0)
		free(blocks[--block_count]);

	if (error != NULL && (error->sqlerrcode == ERRCODE_INTERNAL_ERROR || strstr(error->message, " (line ") == NULL ||
						  strstr(error->message, "(line 0,") != NULL))
		elog(ERROR, "\"%s\" for: %s", error->message, text);
	return error == NULL;
}

/* Takes scripts, a seed and a number of rounds.  Returns "translated refused edges". */
Datum
fuzz_translator(PG_FUNCTION_ARGS)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext round = AllocSetContextCreate(caller, "fuzzing", ALLOCSET_DEFAULT_SIZES);
	int rounds = PG_GETARG_INT32(2);
	int translated = 0;
	List *corpus = NIL;
	Datum *scripts;
	int count;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(0), TEXTOID, -1, false, TYPALIGN_INT, &scripts, NULL, &count);
	for (int i = 0; i < count; i++)
		corpus = lappend(corpus, TextDatumGetCString(scripts[i]));
	__sanitizer_set_death_callback(log_input);
	pg_prng_seed(&dice, PG_GETARG_INT32(1));

	for (int i = 0; i < rounds && corpus != NIL; i++)
	{
		const char *text = list_nth(corpus, i < count ? i : roll(list_length(corpus)));
		int known_edges = edge_count;

		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(round);
		for (int changes = i < count ? 0 : 1 + roll(2) * roll(3); changes > 0; changes--)
			text = mutate(text, corpus);
		current_input = text;
		translated += attempt(text);
		MemoryContextSwitchTo(caller);
		if (i >= count && edge_count > known_edges && strlen(text) < MAX_INPUT)
			corpus = lappend(corpus, MemoryContextStrdup(caller, text));
		MemoryContextReset(round);
	}
	PG_RETURN_TEXT_P(cstring_to_text(psprintf("%d %d %d", translated, rounds - translated, edge_count)));
}
