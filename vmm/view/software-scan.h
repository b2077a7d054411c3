/*
 * The slow part of software.h: follows every library, link and wrapper script to see which folders of /opt
 * they lead to. Only the admin's links and scripts are followed, so nothing that a command has planted in a
 * share can bring a folder into a later sandbox.
 */
#pragma once

#include "view/software.h"

#define OPT_FOLDER "/opt"

/*
 * Adds to `software` what the system and the PATH entries `folders` lead to, and to `depends_on` the files
 * and folders whose change can change that.
 */
void software_scan(const SoftwareHost *host, const GPtrArray *folders, GPtrArray *software,
                   GPtrArray *depends_on);

/* lstat() on that host. */
[[nodiscard]] bool software_host_stat(const SoftwareHost *host, const char *path, struct stat *status);

static inline bool software_host_owns(const SoftwareHost *host, const struct stat *status)
{
    return status->st_uid == 0 || status->st_uid == host->admin;
}
