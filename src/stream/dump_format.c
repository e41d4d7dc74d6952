/*
 * dump_format.c
 *	  The form in which a dump carries a stream's pending changes.
 *
 * A change's first field is a letter for its kind, and then five numbers: its transaction, its
 * WAL position, that of the delete from which its row moved, and its commit's position and time.
 * They keep the changes in order, and mean nothing to the server that they are restored into.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "source/partitions.h"
#include "stream/dump_format.h"
#include "util/text_settings.h"

/* Indexed by PieceKind. */
static const char *const kind_names[] = {"begin", "root", "changes", "contents", "initial",
										 "row ids", "finished", "oids", "gap", "end", "lost"};

/* The state of visit_row(). */
typedef struct RootScan
{
	List *columns; /* the attribute numbers in the current partition */
	LogChange change;
	void (*visit)(const LogChange *change, void *arg);
	void *arg;
} RootScan;

/* The state of add_to_checksum(). */
typedef struct TextChecksum
{
	ChangeCodec codec;
	Oid conversion; /* the function that converts to UTF-8, or InvalidOid if none is needed or exists */
	MemoryContext row_context;
	uint64 rows;
	uint64 sum;
} TextChecksum;

static void
report_bad_piece(void)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_TEXT_REPRESENTATION), errmsg("a stream's pending changes have an unknown form")));
}

const char *
piece_kind_name(PieceKind kind)
{
	return kind_names[kind];
}

PieceKind
piece_kind_parse(const char *name)
{
	size_t kind = 0;

	while (strcmp(name, kind_names[kind]) != 0)
		if (++kind == lengthof(kind_names))
			report_bad_piece();
	return kind;
}

bool
piece_has_changes(PieceKind kind)
{
	return kind >= PIECE_CHANGES && kind <= PIECE_FINISHED;
}

Datum
dump_pack_fields(List *fields)
{
	int count = list_length(fields);
	int lower_bound = 1;
	Datum *values = palloc(count * sizeof(Datum));
	bool *nulls = palloc(count * sizeof(bool));

	for (int i = 0; i < count; i++)
	{
		nulls[i] = list_nth(fields, i) == NULL;
		values[i] = nulls[i] ? (Datum) 0 : CStringGetTextDatum(list_nth(fields, i));
	}
	return PointerGetDatum(construct_md_array(values, nulls, 1, &count, &lower_bound, TEXTOID, -1, false, TYPALIGN_INT));
}

List *
dump_unpack_fields(Datum array)
{
	List *fields = NIL;
	Datum *values;
	bool *nulls;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &values, &nulls, &count);
	for (int i = 0; i < count; i++)
		fields = lappend(fields, nulls[i] ? NULL : TextDatumGetCString(values[i]));
	return fields;
}

int
dump_pin_settings(void)
{
	int level = text_settings_pin(PIN_FOR_CONDITION);

	set_config_option("TimeZone", "GMT", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR, false);
	set_config_option("bytea_output", "hex", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR, false);
	return level;
}

ChangeCodec
dump_encoder(TupleDesc desc)
{
	ChangeCodec codec = {desc, palloc(desc->natts * sizeof(FmgrInfo))};

	for (int i = 0; i < desc->natts; i++)
	{
		Oid function;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(desc, i)->atttypid, &function, &is_varlena);
		fmgr_info(function, &codec.functions[i]);
	}
	return codec;
}

/* A domain is read as its base type, since a deleted row need not meet a constraint that came later. */
ChangeCodec
dump_decoder(TupleDesc desc)
{
	ChangeCodec codec = {desc, palloc(desc->natts * sizeof(FmgrInfo)), palloc(desc->natts * sizeof(Oid))};

	for (int i = 0; i < desc->natts; i++)
	{
		Oid function;

		getTypeInputInfo(getBaseType(TupleDescAttr(desc, i)->atttypid), &function, &codec.parameters[i]);
		fmgr_info(function, &codec.functions[i]);
	}
	codec.change.old_values = palloc(desc->natts * sizeof(Datum));
	codec.change.old_nulls = palloc(desc->natts * sizeof(bool));
	codec.change.new_values = palloc(desc->natts * sizeof(Datum));
	codec.change.new_nulls = palloc(desc->natts * sizeof(bool));
	return codec;
}

static List *
encode_row(const ChangeCodec *codec, const Datum *values, const bool *nulls, List *fields, Size *bytes)
{
	for (int i = 0; i < codec->desc->natts; i++)
	{
		fields = lappend(fields, nulls[i] ? NULL : OutputFunctionCall(&codec->functions[i], values[i]));
		*bytes += nulls[i] ? 1 : strlen(llast(fields)) + 1;
	}
	return fields;
}

List *
dump_encode_change(const ChangeCodec *codec, const LogChange *change, List *fields, Size *bytes)
{
	const char *letter = change->kind == CHANGE_UPDATE	  ? "U"
						 : change->kind == CHANGE_DELETE  ? "D"
						 : OidIsValid(change->moved_from) ? "M"
														  : "I";

	fields = lappend(fields, psprintf("%s:" INT64_FORMAT ":" INT64_FORMAT ":" INT64_FORMAT ":" INT64_FORMAT ":" INT64_FORMAT, letter,
									  (int64) change->xid, (int64) change->lsn, (int64) change->moved_lsn,
									  (int64) change->commit.lsn, change->commit.time));
	*bytes += strlen(llast(fields));
	if (change->kind != CHANGE_INSERT)
		fields = encode_row(codec, change->old_values, change->old_nulls, fields, bytes);
	if (change->kind != CHANGE_DELETE)
		fields = encode_row(codec, change->new_values, change->new_nulls, fields, bytes);
	return fields;
}

static void
decode_row(const ChangeCodec *codec, List *fields, int *position, Datum *values, bool *nulls)
{
	if (*position + codec->desc->natts > list_length(fields))
		report_bad_piece();
	for (int i = 0; i < codec->desc->natts; i++)
	{
		char *field = list_nth(fields, (*position)++);

		nulls[i] = field == NULL;
		values[i] = nulls[i] ? (Datum) 0 : InputFunctionCall(&codec->functions[i], field, codec->parameters[i], -1);
	}
}

/* Read a colon and a number, and move *text past them. */
static int64
decode_number(char **text)
{
	if (**text != ':')
		report_bad_piece();
	return strtoi64(*text + 1, text, 10);
}

const LogChange *
dump_decode_change(ChangeCodec *codec, List *fields, int *position)
{
	LogChange *change = &codec->change;
	char *text;

	if (*position == list_length(fields))
		return NULL;
	text = list_nth(fields, (*position)++);
	if (text == NULL || *text == '\0' || strchr("IMUD", *text) == NULL)
		report_bad_piece();
	change->kind = *text == 'U' ? CHANGE_UPDATE : *text == 'D' ? CHANGE_DELETE
															   : CHANGE_INSERT;

	/* Of a saved change, it only matters whether its row came from another partition. */
	change->moved_from = *text++ == 'M' ? PG_UINT32_MAX : InvalidOid;
	change->xid = decode_number(&text);
	change->lsn = decode_number(&text);
	change->moved_lsn = decode_number(&text);
	change->commit.lsn = decode_number(&text);
	change->commit.time = decode_number(&text);
	if (change->kind != CHANGE_INSERT)
		decode_row(codec, fields, position, change->old_values, change->old_nulls);
	if (change->kind != CHANGE_DELETE)
		decode_row(codec, fields, position, change->new_values, change->new_nulls);
	return change;
}

TupleDesc
dump_describe_columns(Oid relid, List *columns)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(columns));
	ListCell *cell;

	foreach(cell, columns)
		TupleDescInitEntry(desc, (AttrNumber) (foreach_current_index(cell) + 1), NULL,
						   get_atttype(relid, (AttrNumber) lfirst_int(cell)), -1, 0);
	return desc;
}

static bool
visit_row(TupleTableSlot *slot, void *arg)
{
	RootScan *scan = arg;
	ListCell *cell;

	foreach(cell, scan->columns)
	{
		scan->change.new_values[foreach_current_index(cell)] = slot->tts_values[lfirst_int(cell) - 1];
		scan->change.new_nulls[foreach_current_index(cell)] = slot->tts_isnull[lfirst_int(cell) - 1];
	}
	scan->visit(&scan->change, scan->arg);
	return true;
}

void
dump_scan(Oid root, List *partitions, List *columns, Snapshot snapshot, void (*visit)(const LogChange *change, void *arg), void *arg)
{
	RootScan scan = {NIL, {CHANGE_INSERT}, visit, arg};
	ListCell *partition;
	ListCell *cell;

	scan.change.new_values = palloc(list_length(columns) * sizeof(Datum));
	scan.change.new_nulls = palloc(list_length(columns) * sizeof(bool));
	foreach(partition, partitions)
	{
		scan.columns = NIL;
		foreach(cell, columns)
		{
			scan.columns = lappend_int(scan.columns, partitions_column(lfirst_oid(partition), NULL, root, lfirst_int(cell)));
			if (llast_int(scan.columns) <= 0)
				elog(ERROR, "relation %u lacks column %d of relation %u", lfirst_oid(partition), lfirst_int(cell), root);
		}
		(void) partitions_scan(lfirst_oid(partition), snapshot, visit_row, &scan);
	}
}

/*
 * Go on with the FNV-1a hash of some bytes.  PostgreSQL's own hash functions depend on the
 * machine's byte order.
 */
static uint64
hash_text(uint64 hash, const char *text, Size length)
{
	for (Size i = 0; i < length; i++)
		hash = (hash ^ (unsigned char) text[i]) * UINT64CONST(0x100000001B3);
	return hash;
}

/* Spread each bit over the whole number, so that the differences of two rows do not cancel in a sum. */
static uint64
mix_bits(uint64 hash)
{
	hash = (hash ^ (hash >> 30)) * UINT64CONST(0xBF58476D1CE4E5B9);
	hash = (hash ^ (hash >> 27)) * UINT64CONST(0x94D049BB133111EB);
	return hash ^ (hash >> 31);
}

/* The text in UTF-8, or as it is if it has a character that UTF-8 lacks. */
static char *
convert_text(Oid conversion, char *text)
{
	int length = (int) strlen(text);
	int room = (int) Min((Size) length * MAX_CONVERSION_GROWTH + 1, MaxAllocSize);
	char *converted = palloc(room);

	return pg_do_encoding_conversion_buf(conversion, GetDatabaseEncoding(), PG_UTF8, (unsigned char *) text, length,
										 (unsigned char *) converted, room, true) == length
			   ? converted
			   : text;
}

/* A value is hashed in UTF-8 with its zero byte, and a NULL as a byte that UTF-8 lacks. */
static void
add_to_checksum(const LogChange *change, void *arg)
{
	TextChecksum *checksum = arg;
	MemoryContext caller = MemoryContextSwitchTo(checksum->row_context);
	uint64 hash = UINT64CONST(0xCBF29CE484222325);
	Size bytes = 0;
	ListCell *cell;

	foreach(cell, encode_row(&checksum->codec, change->new_values, change->new_nulls, NIL, &bytes))
	{
		char *text = lfirst(cell);

		if (text != NULL && OidIsValid(checksum->conversion))
			text = convert_text(checksum->conversion, text);
		hash = text != NULL ? hash_text(hash, text, strlen(text) + 1) : hash_text(hash, "\xFF", 1);
	}
	checksum->rows++;
	checksum->sum += mix_bits(hash);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(checksum->row_context);
}

char *
dump_checksum(Oid root, List *partitions, List *columns, Snapshot snapshot)
{
	TextChecksum checksum = {dump_encoder(dump_describe_columns(root, columns)), FindDefaultConversionProc(GetDatabaseEncoding(), PG_UTF8)};

	checksum.row_context = AllocSetContextCreate(CurrentMemoryContext, "text of a row", ALLOCSET_DEFAULT_SIZES);
	dump_scan(root, partitions, columns, snapshot, add_to_checksum, &checksum);
	MemoryContextDelete(checksum.row_context);
	return psprintf(UINT64_FORMAT ":" UINT64_FORMAT, checksum.rows, checksum.sum);
}
