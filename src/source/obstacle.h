/*
 * obstacle.h
 *	  Tell whether logical decoding shows every change of a relation's rows.
 */
#ifndef DT_SOURCE_OBSTACLE_H
#define DT_SOURCE_OBSTACLE_H

#include "utils/relcache.h"

/* Why a relation's own rows cannot be captured, as a phrase; or NULL. */
extern const char *tracking_obstacle(Relation relation);

/* The same, but only for what the catalogs of Citus and TimescaleDB tell.  It needs no lock. */
extern const char *extension_obstacle(Oid relid);

#endif
