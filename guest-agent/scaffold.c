/*
 * A mount point in a folder that other scopes see would tell them what was granted, and a share has no room
 * for one. So the nearest folder is covered with a tmpfs that has each of its entries mounted in it.
 */
#include "guest-agent/agent.h"

#include <dirent.h>
#include <sys/statvfs.h>

typedef struct {
    int root;
    dev_t device;
    bool stays_writable;
} Tmpfs;

struct Scaffold {
    const Setup *setup;
    dev_t scratch; /* the file system of /tmp */
    GArray *made;
};

static void tmpfs_clear(gpointer element)
{
    close_fd(&((Tmpfs *)element)->root);
}

Scaffold *scaffold_new(const Setup *setup)
{
    struct stat root = {0};
    stat(EMPTY_FOLDER, &root);
    Scaffold *scaffold = g_new(Scaffold, 1);
    *scaffold = (Scaffold){setup, root.st_dev, g_array_new(false, false, sizeof(Tmpfs))};
    g_array_set_clear_func(scaffold->made, tmpfs_clear);
    return scaffold;
}

void scaffold_free(Scaffold *scaffold)
{
    g_array_unref(scaffold->made);
    g_free(scaffold);
}

/* Returns a descriptor of the new file system, or -1. */
static int cover(Scaffold *scaffold, int folder, bool stays_writable)
{
    struct stat status;
    auto_fd context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    auto_fd root = context >= 0 && fsconfig(context, FSCONFIG_SET_STRING, "mode", "755", 0) == 0 &&
                           fsconfig(context, FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0
                       ? fsmount(context, FSMOUNT_CLOEXEC, MOUNT_PLAIN)
                       : -1;
    if (root < 0 || fstat(root, &status) < 0 || !tree_attach(root, folder, "") ||
        fchownat(root, "", scaffold->setup->uid, scaffold->setup->gid, AT_EMPTY_PATH) < 0)
        return -1;
    g_array_append_vals(scaffold->made,
                        &(Tmpfs){fcntl(root, F_DUPFD_CLOEXEC, 0), status.st_dev, stays_writable}, 1);
    return g_steal_fd(&root);
}

static bool copy_entry(int from, int to, const char *name)
{
    char target[PATH_MAX] = "";
    struct stat status;
    if (readlinkat(from, name, target, sizeof target - 1) > 0)
        return symlinkat(target, to, name) == 0;
    auto_fd tree = tree_clone(from, name, 0, 0);
    if (tree < 0)
        return errno == ENOENT;
    return fstat(tree, &status) == 0 && make_empty(to, name, S_ISDIR(status.st_mode)) &&
           tree_attach(tree, to, name);
}

/* Only a scratch folder stays writable: anywhere else a new file would be lost without a word. */
static int shadow(Scaffold *scaffold, int folder, const struct stat *status, bool is_root)
{
    struct statvfs mount;
    auto_fd listing = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = listing < 0 || fstatvfs(folder, &mount) < 0 ? nullptr : fdopendir(g_steal_fd(&listing));
    if (!entries)
        return -1;
    auto_fd copy =
        cover(scaffold, folder, status->st_dev == scaffold->scratch && !(mount.f_flag & ST_RDONLY));
    for (const struct dirent *entry; copy >= 0 && (entry = readdir(entries));)
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, "..") &&
            !copy_entry(folder, copy, entry->d_name))
            close_fd(&copy);
    closedir(entries);
    return copy >= 0 && is_root && (fchdir(copy) < 0 || chroot(".") < 0) ? -1 : g_steal_fd(&copy);
}

static const Tmpfs *find_own(const Scaffold *scaffold, dev_t device)
{
    for (guint i = 0; i < scaffold->made->len; i++)
        if (g_array_index(scaffold->made, Tmpfs, i).device == device)
            return &g_array_index(scaffold->made, Tmpfs, i);
    return nullptr;
}

/* Returns a descriptor of the new entry, or -1. */
static int add_entry(Scaffold *scaffold, int folder, bool is_root, const char *name, bool is_folder)
{
    struct stat status;
    if (fstat(folder, &status) < 0)
        return -1;
    auto_fd own = find_own(scaffold, status.st_dev) ? fcntl(folder, F_DUPFD_CLOEXEC, 0)
                                                    : shadow(scaffold, folder, &status, is_root);
    if (own < 0 || fstat(own, &status) < 0 || !make_empty(own, name, is_folder))
        return -1;
    auto_fd entry = open_no_links(own, name, O_PATH);
    return is_folder && find_own(scaffold, status.st_dev)->stays_writable ? cover(scaffold, entry, false)
                                                                          : g_steal_fd(&entry);
}

bool scaffold_add(Scaffold *scaffold, const char *path, bool folder, GError **error)
{
    g_auto(GStrv) names = g_strsplit(path + 1, "/", -1);
    auto_fd dir = open("/", O_PATH | O_CLOEXEC);
    for (char **name = names; *name && dir >= 0; name++) {
        int next = open_no_links(dir, *name, O_PATH);
        if (next < 0 && errno == ENOENT)
            next = add_entry(scaffold, dir, name == names, *name, folder || name[1]);
        close_fd(&dir);
        dir = next;
    }
    return dir >= 0 || fail_errno(error, "cannot make room for %s in the sandbox", path);
}

bool scaffold_seal(Scaffold *scaffold, GError **error)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    for (guint i = 0; i < scaffold->made->len; i++) {
        const Tmpfs *made = &g_array_index(scaffold->made, Tmpfs, i);
        if (!made->stays_writable &&
            mount_setattr(made->root, "", AT_EMPTY_PATH, &read_only, sizeof read_only) < 0)
            return fail_errno(error, "cannot seal the folders around a grant");
    }
    return true;
}
