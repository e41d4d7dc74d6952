/*
 * textsearch.h
 *	  Digests of the definitions of text search objects.
 */
#ifndef DT_DELTA_TEXTSEARCH_H
#define DT_DELTA_TEXTSEARCH_H

typedef struct TextSearchDigest
{
	uint64 definitions; /* mappings of configurations, and options of dictionaries */

	/*
	 * Changes with any ALTER of a dictionary, even one that changes no option.  Such an
	 * ALTER is how PostgreSQL is told to read the dictionary's files again.
	 */
	uint64 versions;
} TextSearchDigest;

/*
 * Add an object and the dictionaries that it uses.  InvalidOid stands for every such
 * object in the database.
 */
extern void textsearch_add_configuration(TextSearchDigest *digest, Oid configuration);
extern void textsearch_add_dictionary(TextSearchDigest *digest, Oid dictionary);

#endif
