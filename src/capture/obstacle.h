/*
 * obstacle.h
 *	  Tell whether logical decoding shows every change of a relation's rows.
 */
#ifndef DT_CAPTURE_OBSTACLE_H
#define DT_CAPTURE_OBSTACLE_H

#include "utils/relcache.h"

/* Why a relation's own rows cannot be captured, as a phrase; or NULL. */
extern const char *tracking_obstacle(Relation relation);

#endif
