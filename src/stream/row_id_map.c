/*
 * row_id_map.c
 *	  A map from the ID that a keyless row has now to the one that it first had.
 *
 * The map is a hash table with linear probing.  It lies in memory while it fits in
 * work_mem, and in a temporary file after that.  The IDs are hashes already, so they are
 * not hashed again.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/wait_event.h"

#include "stream/row_id_map.h"

#define MIN_SLOTS 64

/*
 * The "copies" of a slot that is not live.  SLOT_UNUSED must be zero, since a hole in the file
 * reads as zeros.  A probe goes on past a removed slot.
 */
#define SLOT_UNUSED 0
#define SLOT_REMOVED (-1)

typedef struct RowIdSlot
{
	RowId current;
	RowId first;
	int64 copies; /* how many equal rows have the entry */
} RowIdSlot;

struct RowIdMap
{
	MemoryContext context;
	uint64 nslots;
	uint64 nused; /* live or removed; at most half of the slots */
	uint64 nlive;
	RowIdSlot *slots; /* NULL if they are in the file */
	File file;
};

/* Make the map an empty one of "nslots" slots.  Its former slots are not freed. */
static void
allocate_slots(RowIdMap *map, uint64 nslots)
{
	*map = (RowIdMap){map->context, nslots};
	if (nslots * sizeof(RowIdSlot) <= (uint64) work_mem * 1024)
		map->slots = MemoryContextAllocExtended(map->context, nslots * sizeof(RowIdSlot), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	else
	{
		PrepareTempTablespaces();
		map->file = OpenTemporaryFile(false);
	}
}

static void
free_slots(const RowIdMap *map)
{
	if (map->slots != NULL)
		pfree(map->slots);
	else
		FileClose(map->file);
}

static RowIdSlot
read_slot(const RowIdMap *map, uint64 position)
{
	RowIdSlot slot = {0};

	if (map->slots != NULL)
		return map->slots[position];
	if (FileRead(map->file, (char *) &slot, sizeof(slot), (off_t) (position * sizeof(slot)), WAIT_EVENT_BUFFILE_READ) < 0)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not read file \"%s\": %m", FilePathName(map->file))));
	return slot;
}

static void
write_slot(RowIdMap *map, uint64 position, RowIdSlot slot)
{
	Assert(position < map->nslots);

	if (map->slots != NULL)
		map->slots[position] = slot;
	else if (FileWrite(map->file, (char *) &slot, sizeof(slot), (off_t) (position * sizeof(slot)),
					   WAIT_EVENT_BUFFILE_WRITE) != sizeof(slot))
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not write to file \"%s\": %m", FilePathName(map->file))));
}

/*
 * Read the slot that has or had the ID, or else the unused slot where the ID belongs.
 * Returns the slot's position.
 */
static uint64
probe(const RowIdMap *map, RowId id, RowIdSlot *slot)
{
	Assert(map->nlive <= map->nused && map->nused < map->nslots);

	for (uint64 position = id.low % map->nslots;; position = (position + 1) % map->nslots)
	{
		*slot = read_slot(map, position);
		if (slot->copies == SLOT_UNUSED || (slot->current.high == id.high && slot->current.low == id.low))
			return position;
	}
}

static void
insert(RowIdMap *map, RowId current, RowId first, int64 copies)
{
	RowIdSlot former;
	uint64 position = probe(map, current, &former);

	map->nused += former.copies == SLOT_UNUSED;
	map->nlive += former.copies <= 0;
	write_slot(map, position, (RowIdSlot){current, first, Max(former.copies, 0) + copies});
}

/* Move the live slots into a new table of which they fill a quarter at most. */
static void
rebuild(RowIdMap *map)
{
	RowIdMap old = *map;

	allocate_slots(map, Max(MIN_SLOTS, 4 * old.nlive));
	for (uint64 position = 0; position < old.nslots; position++)
	{
		RowIdSlot slot = read_slot(&old, position);

		CHECK_FOR_INTERRUPTS();
		if (slot.copies > 0)
			insert(map, slot.current, slot.first, slot.copies);
	}
	free_slots(&old);
}

RowIdMap *
row_id_map_create(void)
{
	RowIdMap *map = palloc(sizeof(RowIdMap));

	map->context = CurrentMemoryContext;
	allocate_slots(map, MIN_SLOTS);
	return map;
}

void
row_id_map_free(RowIdMap *map)
{
	free_slots(map);
	pfree(map);
}

bool
row_id_map_is_empty(const RowIdMap *map)
{
	return map->nlive == 0;
}

int64
row_id_map_next(const RowIdMap *map, uint64 *position, RowId *current, RowId *first)
{
	while (*position < map->nslots)
	{
		RowIdSlot slot = read_slot(map, (*position)++);

		CHECK_FOR_INTERRUPTS();
		*current = slot.current;
		*first = slot.first;
		if (slot.copies > 0)
			return slot.copies;
	}
	return 0;
}

void
row_id_map_put(RowIdMap *map, RowId current, RowId first, int64 copies)
{
	if (2 * map->nused >= map->nslots)
		rebuild(map);
	insert(map, current, first, copies);
}

RowId
row_id_map_find(RowIdMap *map, RowId current, bool remove)
{
	RowIdSlot slot;
	uint64 position = probe(map, current, &slot);

	if (slot.copies <= 0)
		return current;
	if (remove)
	{
		write_slot(map, position, (RowIdSlot){current, slot.first, slot.copies > 1 ? slot.copies - 1 : SLOT_REMOVED});
		map->nlive -= slot.copies == 1;
	}
	return slot.first;
}
