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

/* If the versions differ, report that and the remedy, at this error level. */
extern void version_report_mismatch(int level);

/*
 * Call before any function is executed.  If the versions differ, and the function is one of
 * the library's that depend on the version, this raises the error of
 * version_report_mismatch().
 */
extern void version_check_function(Oid function);

#endif
