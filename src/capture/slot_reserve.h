/*
 * slot_reserve.h
 *	  Leave the server some of its replication slots.
 */
#ifndef DT_CAPTURE_SLOT_RESERVE_H
#define DT_CAPTURE_SLOT_RESERVE_H

/* Does this database have its slot, or may it make one? */
extern bool slot_has_room(void);

/* Report, at this error level, that no slot can be spared for this database. */
extern void slot_report_no_room(int level);

/*
 * Raise that error unless this database has its slot or may make one.  Until the
 * transaction ends, no other database gets past this call, so two cannot both take the
 * last slot that can be spared.
 */
extern void slot_claim_room(void);

#endif
