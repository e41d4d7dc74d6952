/*
 * relrewrite.c
 *	  Make logical decoding pass over the changes of a relation.
 *
 * Logical decoding passes over a relation whose pg_class.relrewrite is set, since
 * that marks the copy which ALTER TABLE is filling.  This file sets the field to the
 * relation's own OID, which no such copy has.  An output plugin can still ask for
 * those changes, and ours does.  TRUNCATE is decoded whatever the field says.
 *
 * Why it is needed: PostgreSQL has no supported way to keep a logged relation from
 * other programs' replication slots.  An unlogged relation would be emptied by a
 * crash, and would be missing on a standby.  catalog/unpublished.c says which
 * relations are marked, and why.
 *
 * What would break it: decoding that tells such copies by other means, or any other
 * code that comes to read the field, as a cleanup of abandoned copies would.
 *
 * Test: test/t/137_other_slots.pl.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/syscache.h"

#include "internals/class_row.h"
#include "internals/relrewrite.h"

bool
relrewrite_is_marked(Oid relid, Oid *toast)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	bool is_marked;

	*toast = InvalidOid;
	if (!HeapTupleIsValid(tuple))
		return false;
	is_marked = ((Form_pg_class) GETSTRUCT(tuple))->relrewrite == relid;
	*toast = ((Form_pg_class) GETSTRUCT(tuple))->reltoastrelid;
	ReleaseSysCache(tuple);
	return is_marked;
}

void
relrewrite_set_mark(Oid relid, bool is_marked)
{
	ClassRow row = class_row_begin(relid);

	row.form->relrewrite = is_marked ? relid : InvalidOid;
	class_row_end(row, true);
}
