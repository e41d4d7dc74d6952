/*
 * blocking.h
 *	  Notice when a worker's locks hold up someone's DDL.
 */
#ifndef DT_SCHEDULER_POOL_BLOCKING_H
#define DT_SCHEDULER_POOL_BLOCKING_H

extern bool blocks_ddl(int pid);

#endif
