/*
 * textsearch.h
 *	  Digests of the definitions of text search objects.
 */
#ifndef DT_DELTA_TEXTSEARCH_H
#define DT_DELTA_TEXTSEARCH_H

typedef struct TextSearchDigest
{
	uint64 definitions;

	/* Changes with any ALTER of a dictionary, which is how PostgreSQL is told to read its files again. */
	uint64 versions;
} TextSearchDigest;

/* These add to the digest.  InvalidOid stands for every such object of the database. */
extern void textsearch_add_configuration(TextSearchDigest *digest, Oid configuration);
extern void textsearch_add_dictionary(TextSearchDigest *digest, Oid dictionary);

#endif
