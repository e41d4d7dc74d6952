/*
 * conversions.h
 *	  Follow Citus and TimescaleDB as they change how a table's rows are stored.
 */
#ifndef DT_COMMANDS_CONVERSIONS_H
#define DT_COMMANDS_CONVERSIONS_H

#include "nodes/nodes.h"

/* Call once, as the library is loaded, so that conversions are looked for before each commit. */
extern void conversions_register_callback(void);

/* Call these after any relation or trigger is created. */
extern void conversions_note_new_relation(Oid relid);
extern void conversions_note_new_trigger(void);

/* Call just before any relation is dropped. */
extern void conversions_before_dropping_relation(Oid relid);

/* Call just before any function is dropped.  Raises an error if Citus is dropping a pipe. */
extern void conversions_before_dropping_function(Oid function);

/*
 * Call before any utility statement.  Raises an error if Citus is creating a plain view in place
 * of a dynamic table or stream.
 */
extern void conversions_before_statement(const Node *statement);

/* Call before a stream is read or migrated, so that it knows of the chunks that this transaction has added. */
extern void conversions_before_using_streams(void);

#endif
