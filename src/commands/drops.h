/*
 * drops.h
 *	  Clean up after dynamic tables, and the extension itself, are dropped.
 */
#ifndef DT_COMMANDS_DROPS_H
#define DT_COMMANDS_DROPS_H

/* Call just before any relation is dropped. */
extern void drops_before_relation(Oid relid);

/* Call the first after a utility statement that succeeded, and the second after one that failed. */
extern void drops_after_statement(void);
extern void drops_after_failure(void);

/*
 * Call when a foreign server is dropped or altered.  It may be a model, whose former key the
 * scheduler deletes.
 */
extern void drops_note_server(void);

#endif
