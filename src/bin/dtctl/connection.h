/*
 * connection.h
 *	  Connect to the database as psql does.
 */
#ifndef DT_BIN_DTCTL_CONNECTION_H
#define DT_BIN_DTCTL_CONNECTION_H

#include "libpq-fe.h"

/* Remember one of -d, -h, -p, -U, -w and -W.  False for any other option. */
extern bool connection_option(int option, const char *value);

/*
 * Connect with the client encoding UTF-8, and ask for a password at most once in the program's
 * life.  try_to_connect() returns even a failed connection, which the caller must check and
 * finish.
 */
extern PGconn *try_to_connect(void);
extern PGconn *connect_or_exit(void);

/* Run one statement with text parameters.  Exits if it fails. */
extern PGresult *query_or_exit(PGconn *connection, const char *sql, int count,
							   const char *const *parameters);

/* Did the statement succeed?  False for NULL. */
extern bool result_is_good(const PGresult *result);

/* Print the server's message, detail and hint, or else libpq's message.  The result may be NULL. */
extern void report_failure(PGconn *connection, const PGresult *result);

#endif
