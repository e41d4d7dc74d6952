/*
 * quit_handler.h
 *	  Remove a file when this process is told to quit after another has crashed.
 */
#ifndef DT_INTERNALS_QUIT_HANDLER_H
#define DT_INTERNALS_QUIT_HANDLER_H

/* Call in a background or parallel worker.  "path" must last as long as the process. */
extern void quit_handler_remove_file(const char *path);

#endif
