/*
 * version.h
 *	  Compare the library's version with that of the extension's SQL.
 */
#ifndef DT_CATALOG_VERSION_H
#define DT_CATALOG_VERSION_H

/* Define the read-only setting dynamic_tables.library_version. */
extern void version_define_setting(void);

/*
 * False if this database has the extension at another version than the
 * library's.  Call it in a transaction.
 */
extern bool version_is_current(void);

/* Unless the version is current, report at this level what to do about it. */
extern void version_report_mismatch(int level);

/* Raise that report as an error if this function of any extension depends on the version. */
extern void version_check_function(Oid function);

#endif
