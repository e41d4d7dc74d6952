/*
 * definition_label.h
 *	  Convert between a Definition and the text of its security label.
 */
#ifndef DT_CATALOG_DEFINITION_LABEL_H
#define DT_CATALOG_DEFINITION_LABEL_H

#include "catalog/definition.h"

/* Followed by a role's name, this makes the key that allows the role to track the relation. */
#define TRACKER_PREFIX "tracker."

/* Raises an error if the label is not valid.  A NULL label gives a Definition that has the defaults. */
extern Definition *definition_parse_label(Oid relid, const char *label);

/* Returns NULL if the definition declares nothing, so that the relation needs no label. */
extern char *definition_format_label(const Definition *definition);

#endif
