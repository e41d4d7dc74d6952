/*
 * deadlock_check.h
 *	  Make this transaction the victim of any deadlock that it is part of.
 */
#ifndef DT_INTERNALS_DEADLOCK_CHECK_H
#define DT_INTERNALS_DEADLOCK_CHECK_H

/*
 * Call before taking a lock that the application's transactions may wait for.
 * It lasts as SET LOCAL does: to the end of the transaction, unless the current
 * subtransaction or GUC nest level is rolled back first.
 */
extern void deadlock_become_victim(void);

#endif
