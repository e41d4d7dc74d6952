/*
 * publication_list.h
 *	  Leave unpublished tables out of the list of a publication's tables.
 */
#ifndef DT_CATALOG_PUBLICATION_LIST_H
#define DT_CATALOG_PUBLICATION_LIST_H

extern void publication_list_install_hooks(void);

#endif
