/*
 * Software that an admin has installed in /opt for everyone, which a sandbox gets read-only like /usr. A
 * folder of /opt counts when it belongs to root and the caller's PATH, the loader's cache, or a link or
 * wrapper script in a system bin folder leads to it. The rest of /opt stays out, because servers keep their
 * secrets there.
 *
 * Search outside berth's own user namespaces, in which root cannot be told from any other user.
 */
#pragma once

#include "model/spec.h"

/* The host to search. Tests make one up in a folder. */
typedef struct {
    const char *root;  /* goes before every path; "" for the real host */
    const char *cache; /* the folder where results are remembered */
    uid_t admin;       /* whose files count as root's, beside those of uid 0 */
    gid_t admin_group;
    bool caller_is_admin;
} SoftwareHost;

/* A list of Software: folders, and the links that lead to them. `search_path` is a PATH, or NULL for none. */
GPtrArray *software_find(const char *search_path);
GPtrArray *software_find_on(const SoftwareHost *host, const char *search_path);

/* Drops what would cover a share, or show a path that the workspace hides or one of berth's own folders. */
void software_fit_to_spec(GPtrArray *software, const Spec *spec);
/* Whether a canonical path is in one of the folders, or behind one of the links. */
[[nodiscard]] bool software_holds(const GPtrArray *software, const char *path);
