/*
 * observer.h
 *	  Let a higher layer keep state of its own for each dynamic table.
 */
#ifndef DT_REFRESH_OBSERVER_H
#define DT_REFRESH_OBSERVER_H

#include "delta/delta.h"

/* What the delta engine is about to compute. */
typedef enum Evaluation
{
	EVALUATE_CHANGES,	/* the changes of the result */
	EVALUATE_ALL,		/* all rows, to replace the table's */
	EVALUATE_TO_COMPARE /* all rows, which are not stored */
} Evaluation;

/* Through these callbacks, model/ keeps a table's answers in step with its rows. */
typedef struct RefreshObserver
{
	/*
	 * Called before and after the engine's work, as the table's owner.  After an error, "end" is
	 * not called.
	 */
	void (*begin)(Oid relid, const DeltaPlan *plan, Evaluation evaluation);
	void (*end)(void);

	/* The table is no longer a dynamic table. */
	void (*forget)(Oid relid);
} RefreshObserver;

/* Set once, when the library is loaded. */
extern const RefreshObserver *refresh_observer;

#endif
