/*
 * timescale.h
 *	  What TimescaleDB has done with a table, and how to read all its rows.
 */
#ifndef DT_SOURCE_TIMESCALE_H
#define DT_SOURCE_TIMESCALE_H

#include "nodes/pg_list.h"

extern bool timescale_is_installed(void);

/*
 * If a hypertable or chunk may have compressed rows, a phrase that says so; otherwise
 * NULL.  Does not lock the relation.
 */
extern const char *timescale_obstacle(Oid relid);

/* The hypertable that the relation is a chunk of; or InvalidOid. */
extern Oid timescale_hypertable_of(Oid relid);

/* OIDs of the hypertables whose entry in TimescaleDB's catalog this transaction wrote. */
extern List *timescale_tables_changed(void);

/* Make sure that queries read compressed rows too, until the caller's GUC nest level ends. */
extern void timescale_prepare_to_read(void);

#endif
