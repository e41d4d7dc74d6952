/*
 * extension.h
 *	  Find out whether the extension is installed in the current database.
 *
 * The library is preloaded, so its hooks also run in databases that do not have the extension.
 */
#ifndef DT_CATALOG_EXTENSION_H
#define DT_CATALOG_EXTENSION_H

/*
 * The extension's OID.  InvalidOid if the extension is not installed, and also while this
 * process runs its installation or update script, when its relations may be incomplete.
 */
extern Oid installed_extension(void);

/*
 * Did the current transaction run CREATE EXTENSION?  Other processes then cannot see the
 * extension yet.  The extension must be installed.
 */
extern bool extension_is_uncommitted(void);

#endif
