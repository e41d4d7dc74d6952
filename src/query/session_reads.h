/*
 * session_reads.h
 *	  Find which settings, and what else of its session, a query may read.
 */
#ifndef DT_QUERY_SESSION_READS_H
#define DT_QUERY_SESSION_READS_H

#include "nodes/pg_list.h"

typedef struct SessionReads
{
	List *names;		   /* String: the settings that it asks for by a constant name */
	bool computes_names;   /* it may ask for any other too */
	List *strings;		   /* String: its constants, which such a name may be made of */
	bool asks_immutably;   /* it asks inside a function that is declared immutable */
	bool calls_user_code;  /* it calls a function that is not built in */
	List *implied;		   /* String: the locales and the like that its functions and types use */
	const char *of_caller; /* a function such as session_user that it calls; or NULL */
	List *relations;	   /* OIDs of those that its functions read, whose policies and rules count too */
} SessionReads;

/*
 * Of an expression or a rewritten query, and of SQL statements as text.  Both
 * follow functions, views and policies under the current user and search_path,
 * and load the libraries of the functions that they meet.
 */
extern SessionReads *session_reads_of_tree(Node *tree);
extern SessionReads *session_reads_of_text(const char *text);

extern SessionReads *session_reads_copy(const SessionReads *reads);

/* Has a list of Strings this one, in either case? */
extern bool session_reads_lists(List *strings, const char *string);

#endif
