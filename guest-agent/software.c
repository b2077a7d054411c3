/*
 * Puts the host's software of /opt in place before a command starts. Each command names what its caller uses,
 * so a lasting workspace follows a new PATH, and an upgrade that has replaced a folder or a link.
 */
#include "guest-agent/software.h"

struct MountedSoftware {
    Root *root;
    GHashTable *by_path; /* Software */
};

MountedSoftware *mounted_software_new(Root *root)
{
    MountedSoftware *mounted = g_new(MountedSoftware, 1);
    *mounted = (MountedSoftware){root, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, record_free)};
    return mounted;
}

static bool is_same(const Software *one, const Software *other)
{
    if (one->link || other->link)
        return g_strcmp0(one->link, other->link) == 0;
    return one->device == other->device && one->inode == other->inode;
}

static bool put_in_place(Root *root, const Software *software, GError **error)
{
    if (software->link)
        return root_make_link(root, software->path, software->link, error);
    g_autofree char *in_view = software_path_in_view(software);
    return root_mount_system(root, in_view, software->path, error);
}

bool mounted_software_update(MountedSoftware *mounted, const GPtrArray *wanted, GError **error)
{
    FOR_EACH (const Software, software, wanted) {
        const Software *old = g_hash_table_lookup(mounted->by_path, software->path);
        if (old && is_same(old, software))
            continue;
        if (!put_in_place(mounted->root, software, error))
            return false;
        g_hash_table_insert(mounted->by_path, g_strdup(software->path), record_copy(software));
    }
    return true;
}
