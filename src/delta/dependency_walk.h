/*
 * dependency_walk.h
 *	  The state of a walk over dependencies, for the files that share that walk.
 */
#ifndef DT_DELTA_DEPENDENCY_WALK_H
#define DT_DELTA_DEPENDENCY_WALK_H

#include "access/htup.h"
#include "nodes/pg_list.h"

#include "delta/dependencies.h"

typedef struct DependencyWalk
{
	Dependencies found;
	uint64 *digest; /* the one of those in "found" that is being added to */
	List *path;		/* OIDs of the schemas in which the current function finds names */
	bool in_body;	/* of a function, so that a relation is no source of the query */

	/* OIDs of what was reached. */
	List *functions;
	List *operators;
	List *casts;
	List *collations;
	List *built_types; /* of which values are made, and not only passed on */
	List *configurations;
	List *dictionaries;

	/* OIDs of what the bodies of functions may mean. */
	List *candidate_operators;
	List *candidate_configurations;
	List *candidate_dictionaries;

	bool has_string_body;
	bool makes_json;
	bool uses_text_search;
	bool uses_default_configuration;
	bool chooses_text_search; /* the configuration or dictionary is known only at run time */
} DependencyWalk;

/* dependencies.c */
extern bool depends_first_visit(List **visited, Oid object);
extern void depends_add_number(DependencyWalk *walk, Oid object, uint64 number);
extern void depends_add_string(DependencyWalk *walk, uint64 seed, const char *string);
extern char *depends_add_text_column(DependencyWalk *walk, Oid object, int cache, HeapTuple row, AttrNumber attno);
extern void depends_visit_stored_tree(DependencyWalk *walk, const char *tree);
extern bool depends_visit_function(Oid function, void *arg);
extern void depends_visit_operator(DependencyWalk *walk, Oid operator);
extern void depends_visit_type(DependencyWalk *walk, Oid type, bool is_built);
extern void depends_visit_relation(DependencyWalk *walk, Oid relid);
extern void depends_note_clock(DependencyWalk *walk);

/* dependency_bodies.c */
extern void depends_visit_string_body(DependencyWalk *walk, const char *body);
extern void depends_visit_candidates(DependencyWalk *walk);

/* dependency_precautions.c */
extern void depends_add_built_types(DependencyWalk *walk, List *known_enums);
extern void depends_add_collation_versions(DependencyWalk *walk);

#endif
