/*
 * The reviewed lists of what a sandbox gets of the host's /etc and /var, beyond the files that are as their
 * packages shipped them. Each list is NULL-terminated, and each row has a reason.
 */
#pragma once

/* Below /etc. They are mounted, because programs that the host installs later need them to be current. */
extern const char *const live_in_etc[];
/* Patterns below /etc. What matches is copied whoever has written it, a folder with all that is in it. */
extern const char *const reviewed_in_etc[];
/* Patterns below /etc. What matches stays out, even as a package shipped it. */
extern const char *const withheld_in_etc[];
/* Folders that are mounted. */
extern const char *const public_in_var[];
