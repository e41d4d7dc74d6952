/*
 * pglogical_apply.h
 *	  Let pglogical's apply workers find rows in a tracked table.
 */
#ifndef DT_SOURCE_PGLOGICAL_APPLY_H
#define DT_SOURCE_PGLOGICAL_APPLY_H

#include "catalog/objectaccess.h"

/* Call whenever a name is looked up in a schema.  It does nothing outside pglogical's workers. */
extern void pglogical_apply_note_schema_search(const ObjectAccessNamespaceSearch *search);

#endif
