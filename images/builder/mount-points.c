/*
 * berth mounts nothing through a link, since a command could bend it. Images in ostree's layout have /home as
 * a link to var/home, and others like it. At import the folder and the link change places, so that both paths
 * still lead to the same files.
 */
#include "builder/builder.h"

/* Where berth's own folders and most shares go. */
static const char *const mount_places[] = {"tmp", "run",   "sys",  "home",    "opt",  "srv",
                                           "mnt", "media", "root", "var/tmp", nullptr};

/* The folder's path below the root, or NULL if the link leads to none. */
static char *find_folder(int root, const char *link)
{
    auto_fd folder = open_in_root(root, link, O_PATH | O_DIRECTORY);
    if (folder < 0)
        return nullptr;
    g_autofree char *root_link = path_through_fd(root, "");
    g_autofree char *folder_link = path_through_fd(folder, "");
    g_autofree char *root_path = path_resolve(root_link);
    g_autofree char *path = path_resolve(folder_link);
    return root_path && path ? g_strdup(path_below(path, root_path)) : nullptr;
}

static bool may_move(const char *folder, const char *place)
{
    bool is_top_level = !strchr(folder, '/');
    return !is_top_level && !g_strv_contains(mount_places, folder) && !g_str_has_prefix(place, folder);
}

static bool replace_link(int root, const char *place)
{
    g_autofree char *parent_path = g_path_get_dirname(place);
    g_autofree char *name = g_path_get_basename(place);
    auto_fd parent = open_no_links(root, parent_path, O_PATH | O_DIRECTORY);
    struct stat status;
    if (parent < 0 || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISLNK(status.st_mode))
        return true;
    g_autofree char *folder = find_folder(root, place);
    if (unlinkat(parent, name, 0) < 0)
        return false;
    if (!folder || !may_move(folder, place))
        return mkdirat(parent, name, 0755) == 0;
    g_autofree char *way_back = path_join("/", place);
    return renameat(root, folder, parent, name) == 0 && symlinkat(way_back, root, folder) == 0;
}

bool make_mount_places_folders(const char *root_path, GError **error)
{
    auto_fd root = open(root_path, O_PATH | O_CLOEXEC);
    if (root < 0)
        return fail_errno(error, "cannot store the image");
    for (const char *const *place = mount_places; *place; place++)
        if (!replace_link(root, *place))
            return fail_errno(error, "cannot make its /%s a folder", *place);
    return true;
}
