/*
 * statement.h
 *	  Follow the utility statements that can affect a stream.
 */
#ifndef DT_STREAM_STATEMENT_H
#define DT_STREAM_STATEMENT_H

#include "nodes/pg_list.h"

/* A utility statement under way.  Statements nest, as when a function or a trigger runs one. */
typedef struct StreamStatement
{
	struct StreamStatement *outer; /* what stream_statement_current() returned before this statement */
	Node *node;					   /* a copy, as execution changes the tree; NULL if its type cannot concern a stream */
	MemoryContext context;		   /* holds the lists below */
	bool creates_table;			   /* CREATE TABLE AS, or one of its relatives */
	const char *prepared_name;	   /* the name of the prepared statement that CREATE TABLE AS executes; or NULL */
	bool truncates;				   /* TRUNCATE, in a database that has the extension */
	List *truncated;			   /* OIDs of the tables that TRUNCATE has reached so far */
	List *logged;				   /* those of them whose rows were logged for a stream */
	bool has_trigger;			   /* one of the tables has a BEFORE TRUNCATE trigger, which runs after that */
	List *dropped_tables;		   /* OIDs */
	bool dropped_stream;
	List *discards; /* a Discard for each stream that DROP VIEW names */
} StreamStatement;

/* Has this database any stream that was created here, and not just restored? */
extern bool has_streams(void);

/* Promise, as the library is loaded, that the functions below will be called for every statement. */
extern void stream_statement_enable(void);

/*
 * Call "enter" before a utility statement runs, "leave" when it has ended or failed, and then
 * "finish" if it succeeded.  The caller provides the struct, which "enter" fills in.
 */
extern void stream_statement_enter(StreamStatement *statement, Node *node);
extern void stream_statement_leave(const StreamStatement *statement);
extern void stream_statement_finish(const StreamStatement *statement);

/* Call these just before any relation is truncated or dropped. */
extern void stream_statement_note_truncate(Oid relid);
extern void stream_statement_note_drop(Oid relid);

/* The innermost utility statement; NULL if there is none, or if its type cannot concern a stream. */
extern const StreamStatement *stream_statement_current(void);

#endif
