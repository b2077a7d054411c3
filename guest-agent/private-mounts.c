#include "guest-agent/private-mounts.h"

#include "base/mounts.h"

#include <sys/statvfs.h>

typedef struct {
    int root;
    guint64 mount_id;
    bool stays_writable;
} Cover;

struct PrivateMounts {
    const Setup *setup;
    int scope_folder;
    GPtrArray *covers;
};

static void cover_free(gpointer data)
{
    Cover *cover = data;
    close_fd(&cover->root);
    g_free(cover);
}

PrivateMounts *private_mounts_new(const Setup *setup, int scope_folder)
{
    PrivateMounts *mounts = g_new(PrivateMounts, 1);
    *mounts = (PrivateMounts){setup, scope_folder, g_ptr_array_new_with_free_func(cover_free)};
    return mounts;
}

void private_mounts_free(PrivateMounts *mounts)
{
    g_ptr_array_unref(mounts->covers);
    g_free(mounts);
}

/* No command can write to it, so it needs no size. */
static int new_tmpfs(void)
{
    auto_fd context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "mode", "755", 0) < 0)
        return -1;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, MOUNT_PLAIN);
}

static int new_scratch_folder(const PrivateMounts *mounts)
{
    g_autofree char *name = g_strdup_printf("%u", mounts->covers->len);
    if (!make_empty(mounts->scope_folder, name, true))
        return -1;
    return tree_clone(mounts->scope_folder, name, MOUNT_PLAIN, 0);
}

/* Mounts an empty folder on `folder`. Returns NULL with errno set. */
static const Cover *add_cover(PrivateMounts *mounts, int folder, bool stays_writable)
{
    auto_fd root = stays_writable ? new_scratch_folder(mounts) : new_tmpfs();
    if (root < 0 || !tree_attach(root, folder, ""))
        return nullptr;
    if (fchownat(root, "", mounts->setup->uid, mounts->setup->gid, AT_EMPTY_PATH) < 0)
        return nullptr;
    guint64 id = mount_id(root, "");
    if (!id)
        return nullptr;
    Cover *cover = g_new(Cover, 1);
    *cover = (Cover){g_steal_fd(&root), id, stays_writable};
    g_ptr_array_add(mounts->covers, cover);
    return cover;
}

static bool copy_entry(int from, int to, const char *name)
{
    char target[PATH_MAX] = "";
    if (readlinkat(from, name, target, sizeof target - 1) > 0)
        return symlinkat(target, to, name) == 0;
    auto_fd tree = tree_clone(from, name, 0, 0);
    if (tree < 0)
        return errno == ENOENT;
    struct stat status;
    if (fstat(tree, &status) < 0 || !make_empty(to, name, S_ISDIR(status.st_mode)))
        return false;
    return tree_attach(tree, to, name);
}

/* Only a folder of the sandbox's tmpfs stays writable: anywhere else a new file would be lost without a word.
 */
static bool check_stays_writable(const PrivateMounts *mounts, int folder, bool *stays_writable)
{
    *stays_writable = false;
    if (mounts->scope_folder < 0)
        return true;
    struct stat status, scratch;
    struct statvfs mount;
    if (fstat(folder, &status) < 0 || fstat(mounts->scope_folder, &scratch) < 0 ||
        fstatvfs(folder, &mount) < 0)
        return false;
    *stays_writable = status.st_dev == scratch.st_dev && !(mount.f_flag & ST_RDONLY);
    return true;
}

/* Covers a folder with one that looks the same. Returns NULL with errno set. */
static const Cover *cover_with_copy(PrivateMounts *mounts, int folder, bool is_root)
{
    bool stays_writable;
    if (!check_stays_writable(mounts, folder, &stays_writable))
        return nullptr;
    g_autoptr(GPtrArray) names = folder_names(folder);
    if (!names)
        return nullptr;
    const Cover *cover = add_cover(mounts, folder, stays_writable);
    if (!cover)
        return nullptr;
    FOR_EACH (const char, name, names)
        if (!copy_entry(folder, cover->root, name))
            return nullptr;
    /* A process's root stays where it was when something is mounted on it. */
    if (is_root && (fchdir(cover->root) < 0 || chroot(".") < 0))
        return nullptr;
    return cover;
}

static const Cover *find_cover(const PrivateMounts *mounts, int folder)
{
    guint64 id = mount_id(folder, "");
    FOR_EACH (const Cover, cover, mounts->covers)
        if (cover->mount_id == id)
            return cover;
    return nullptr;
}

/* Returns a descriptor of the new entry, or -1. */
static int add_entry(PrivateMounts *mounts, int dir, bool is_root, const char *name, bool is_folder)
{
    const Cover *cover = find_cover(mounts, dir);
    if (!cover) {
        cover = cover_with_copy(mounts, dir, is_root);
        if (!cover)
            return -1;
        dir = cover->root;
    }
    if (!make_empty(dir, name, is_folder))
        return -1;
    auto_fd entry = open_no_links(dir, name, O_PATH);
    if (entry < 0 || !is_folder || !cover->stays_writable)
        return g_steal_fd(&entry);
    /* The folders on the way to a grant are not the host's, so a file written there would be lost. */
    const Cover *inner = add_cover(mounts, entry, false);
    return inner ? fcntl(inner->root, F_DUPFD_CLOEXEC, 0) : -1;
}

bool private_mounts_add(PrivateMounts *mounts, const char *path, bool folder, GError **error)
{
    g_auto(GStrv) names = g_strsplit(path + 1, "/", -1);
    auto_fd dir = open("/", O_PATH | O_CLOEXEC);
    for (char **name = names; *name && dir >= 0; name++) {
        int next = open_no_links(dir, *name, O_PATH);
        if (next < 0 && errno == ENOENT)
            next = add_entry(mounts, dir, name == names, *name, folder || name[1]);
        close_fd(&dir);
        dir = next;
    }
    if (dir < 0)
        return fail_errno(error, "cannot make room for %s in the sandbox", path);
    return true;
}

bool private_mounts_seal(PrivateMounts *mounts, GError **error)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    FOR_EACH (const Cover, cover, mounts->covers) {
        if (cover->stays_writable)
            continue;
        if (mount_setattr(cover->root, "", AT_EMPTY_PATH, &read_only, sizeof read_only) < 0)
            return fail_errno(error, "cannot seal the folders around a grant");
    }
    return true;
}
