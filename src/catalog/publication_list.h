/*
 * publication_list.h
 *	  Leave unpublished tables out of the list of a publication's tables.
 */
#ifndef DT_CATALOG_PUBLICATION_LIST_H
#define DT_CATALOG_PUBLICATION_LIST_H

#include "executor/execdesc.h"

/* Call whenever the executor prepares a call of any function. */
extern void publication_list_note_function(Oid function);

/* Call these around ExecutorStart(), and pass the result of the first to the second. */
extern uint64 publication_list_before_start(void);
extern void publication_list_after_start(QueryDesc *query, uint64 calls_before);

#endif
