/*
 * observer.h
 *	  Run read-only queries over one connection, which is made again after the server's outages.
 */
#ifndef DT_BIN_DTCTL_OBSERVER_H
#define DT_BIN_DTCTL_OBSERVER_H

#include "libpq-fe.h"

/* The result of a query, or why there is none.  Free it with observation_free(). */
typedef struct Observation
{
	PGresult *result;  /* NULL after a failure */
	char *error;	   /* what went wrong, if there is no result */
	bool is_reachable; /* the server answered, if only with an error */
} Observation;

/*
 * Run one statement in a read-only transaction, with one text parameter or, for NULL, none.
 * Connects if need be, and gives up on a server that does not answer.  Only the first call may ask
 * for a password.
 */
extern Observation observe(const char *sql, const char *parameter);
extern void observation_free(Observation *observation);

#endif
