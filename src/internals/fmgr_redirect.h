/*
 * fmgr_redirect.h
 *	  Point a call at a wrapper, from within the function manager's hook.
 */
#ifndef DT_INTERNALS_FMGR_REDIRECT_H
#define DT_INTERNALS_FMGR_REDIRECT_H

#include "fmgr.h"

/*
 * Call from fmgr_hook, at FHET_START.  This call and later ones through the same FmgrInfo
 * go to "wrapper".  Sets *original to the wrapped function, unless the call is wrapped already.
 */
extern void fmgr_redirect_call(FmgrInfo *call, PGFunction wrapper, PGFunction *original);

#endif
