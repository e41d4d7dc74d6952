/*
 * row_id_map.c
 *	  A map from the ID that a keyless row has now to the one that it first had.
 *
 * It is a hash table with linear probing, which lies in memory while it fits
 * work_mem, and in a temporary file after that.  IDs are hashes already.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/wait_event.h"

#include "stream/row_id_map.h"

#define MIN_SLOTS 64

/* A hole in the file reads as zeros, so as unused slots. */
typedef enum SlotState
{
	SLOT_UNUSED,
	SLOT_LIVE,
	SLOT_REMOVED
} SlotState;

typedef struct Slot
{
	RowId current;
	RowId first;
	int64 state;
} Slot;

struct Origins
{
	MemoryContext context;
	uint64 nslots;
	uint64 nused; /* live or removed; at most half of the slots */
	uint64 nlive;
	Slot *slots; /* NULL if they are in the file */
	File file;
};

static void
allocate_slots(Origins *origins, uint64 nslots)
{
	*origins = (Origins){origins->context, nslots};
	if (nslots * sizeof(Slot) <= (uint64) work_mem * 1024)
		origins->slots = MemoryContextAllocExtended(origins->context, nslots * sizeof(Slot), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	else
	{
		PrepareTempTablespaces();
		origins->file = OpenTemporaryFile(false);
	}
}

static void
free_slots(const Origins *origins)
{
	if (origins->slots != NULL)
		pfree(origins->slots);
	else
		FileClose(origins->file);
}

static Slot
read_slot(const Origins *origins, uint64 position)
{
	Slot slot = {0};

	if (origins->slots != NULL)
		return origins->slots[position];
	if (FileRead(origins->file, (char *) &slot, sizeof(slot), (off_t) (position * sizeof(slot)), WAIT_EVENT_BUFFILE_READ) < 0)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not read file \"%s\": %m", FilePathName(origins->file))));
	return slot;
}

static void
write_slot(Origins *origins, uint64 position, Slot slot)
{
	if (origins->slots != NULL)
		origins->slots[position] = slot;
	else if (FileWrite(origins->file, (char *) &slot, sizeof(slot), (off_t) (position * sizeof(slot)),
					   WAIT_EVENT_BUFFILE_WRITE) != sizeof(slot))
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not write to file \"%s\": %m", FilePathName(origins->file))));
}

/* Reads the slot that has or had the ID, or else the unused one where it belongs.  Returns its position. */
static uint64
probe(const Origins *origins, RowId id, Slot *slot)
{
	for (uint64 position = id.low % origins->nslots;; position = (position + 1) % origins->nslots)
	{
		*slot = read_slot(origins, position);
		if (slot->state == SLOT_UNUSED || (slot->current.high == id.high && slot->current.low == id.low))
			return position;
	}
}

static void
insert(Origins *origins, RowId current, RowId first)
{
	Slot former;
	uint64 position = probe(origins, current, &former);

	origins->nused += former.state == SLOT_UNUSED;
	origins->nlive += former.state != SLOT_LIVE;
	write_slot(origins, position, (Slot){current, first, SLOT_LIVE});
}

/* Move the live slots into a table of which they fill a quarter. */
static void
rebuild(Origins *origins)
{
	Origins old = *origins;

	allocate_slots(origins, Max(MIN_SLOTS, 4 * old.nlive));
	for (uint64 position = 0; position < old.nslots; position++)
	{
		Slot slot = read_slot(&old, position);

		CHECK_FOR_INTERRUPTS();
		if (slot.state == SLOT_LIVE)
			insert(origins, slot.current, slot.first);
	}
	free_slots(&old);
}

Origins *
row_id_map_create(void)
{
	Origins *origins = palloc(sizeof(Origins));

	origins->context = CurrentMemoryContext;
	allocate_slots(origins, MIN_SLOTS);
	return origins;
}

void
row_id_map_free(Origins *origins)
{
	free_slots(origins);
	pfree(origins);
}

bool
row_id_map_is_empty(const Origins *origins)
{
	return origins->nlive == 0;
}

void
row_id_map_put(Origins *origins, RowId current, RowId first)
{
	if (2 * origins->nused >= origins->nslots)
		rebuild(origins);
	insert(origins, current, first);
}

RowId
row_id_map_find(Origins *origins, RowId current, bool remove)
{
	Slot slot;
	uint64 position = probe(origins, current, &slot);

	if (slot.state != SLOT_LIVE)
		return current;
	if (remove)
	{
		write_slot(origins, position, (Slot){current, slot.first, SLOT_REMOVED});
		origins->nlive--;
	}
	return slot.first;
}
