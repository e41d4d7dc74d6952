/*
 * obstacle.h
 *	  Tell whether logical decoding shows every change of a relation's rows.
 *
 * An "obstacle" is a reason why a relation cannot be tracked.  It is a phrase that follows
 * the relation's name in a message, such as "is unlogged".
 */
#ifndef DT_SOURCE_OBSTACLE_H
#define DT_SOURCE_OBSTACLE_H

#include "utils/relcache.h"

/*
 * The obstacle to tracking a relation's own rows, or NULL.  Its partitions and children
 * are not looked at.
 */
extern const char *tracking_obstacle(Relation relation);

/*
 * Only an obstacle that the catalogs of Citus or TimescaleDB tell of, or NULL.  This needs
 * no lock on the relation.
 */
extern const char *extension_obstacle(Oid relid);

#endif
