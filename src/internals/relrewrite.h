/*
 * relrewrite.h
 *	  Make logical decoding pass over the changes of a relation.
 */
#ifndef DT_INTERNALS_RELREWRITE_H
#define DT_INTERNALS_RELREWRITE_H

/* False too if the relation is gone.  Sets *toast to the relation's TOAST table, or to InvalidOid. */
extern bool relrewrite_is_marked(Oid relid, Oid *toast);

/*
 * Mark one relation, or remove its mark.  This takes no lock on the relation, and so does not
 * wait for VACUUM.  The caller must give a relation and its TOAST table the same mark.
 */
extern void relrewrite_set_mark(Oid relid, bool is_marked);

#endif
