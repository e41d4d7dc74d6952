/*
 * key.h
 *	  Keep models' keys where no role can select them and no dump carries them.
 */
#ifndef DT_MODEL_KEY_H
#define DT_MODEL_KEY_H

/* Returns the number by which to read it. */
extern Oid key_store(const char *key);

/* NULL if there is none, as after a restore. */
extern char *key_read(Oid id);
extern char *key_read_file(const char *path);

/* Delete the keys that no model names. */
extern void key_sweep(void);

#endif
