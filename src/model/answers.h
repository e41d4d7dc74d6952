/*
 * answers.h
 *	  The answers that dynamic tables rest on, and the spare ones that none does.
 */
#ifndef DT_MODEL_ANSWERS_H
#define DT_MODEL_ANSWERS_H

#include "datatype/timestamp.h"

#include "model/call.h"
#include "delta/rowset.h"

typedef struct Asker
{
	Oid relid;
	Oid role;		   /* the table's owner */
	bool hides_inputs; /* they may come from rows that the role cannot read */
} Asker;

/* A table's answers change with its rows, under its refresh lock.  A new one has one use. */
extern bool answers_find(Oid relid, const bytea *digest, Answer *answer);
extern void answers_add_new(const Asker *asker, const Model *model, const Call *call, const Answer *answer);

/* Make a spare answer the table's.  Returns false if the role has none that will do. */
extern bool answers_add_spare(const Asker *asker, const Model *model, const Call *call);

/* "uses" has digests, weighted by how many uses they gain.  This one takes all away. */
extern void answers_cancel_uses(Oid relid, RowSet *uses);

/* The set is consolidated.  An answer that is left with no use becomes a spare. */
extern void answers_apply_uses(Oid relid, RowSet *uses);

extern void answers_release_all(Oid relid);

/* Is there an error among the first "limit" of them? */
extern bool answers_include_error(Oid relid, int limit);

/* Delete them, keeping no spare.  Returns how many.  The table must then be rebuilt. */
extern int64 answers_discard(Oid relid, bool failed_only);

/* Delete some expired spares.  Returns when the oldest left was kept, or DT_NOEND. */
extern TimestampTz answers_trim(void);

/* When a spare that was kept at this time expires. */
extern TimestampTz answers_expiry(TimestampTz kept);

#endif
