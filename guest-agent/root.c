#include "guest-agent/root.h"

#include "guest-agent/agent.h"
#include "guest-agent/private-mounts.h"
#include "guest-agent/root-setup.h"
#include "guest-agent/scratch.h"

typedef struct {
    int parent; /* commands can rename the folders above a share in /tmp */
    char *name;
    guint64 underneath; /* the mount that the path had before */
} MountPoint;

struct Root {
    Skeleton skeleton;
    int export, system; /* the two parts of the view */
    int scope_folders;
    const Setup *setup;
    GHashTable *mounted; /* path to MountPoint */
};

static void mount_point_free(gpointer data)
{
    MountPoint *point = data;
    close_fd(&point->parent);
    g_free(point->name);
    g_free(point);
}

Root *root_enter(const Setup *setup, GError **error)
{
    umask(0);
    auto_fd export = open(VIEW_PATH "/" VIEW_EXPORT, O_PATH | O_CLOEXEC);
    auto_fd system = open(VIEW_PATH "/" VIEW_SYSTEM, O_PATH | O_CLOEXEC);
    if (export < 0 || system < 0) {
        set_errno_error(error, "cannot open the view");
        return nullptr;
    }
    auto_fd scope_folders = scratch_mount(setup->scratch_size, error);
    Skeleton skeleton;
    if (scope_folders < 0 || !root_set_up(setup, &skeleton, error))
        return nullptr;
    Root *root = g_new(Root, 1);
    *root = (Root){
        .skeleton = skeleton,
        .export = g_steal_fd(&export),
        .system = g_steal_fd(&system),
        .scope_folders = g_steal_fd(&scope_folders),
        .setup = setup,
        .mounted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, mount_point_free),
    };
    return root;
}

int root_scope_folders(const Root *root)
{
    return root->scope_folders;
}

int root_clone_share(Root *root, const char *prefix, const char *path, GError **error)
{
    g_autofree char *source = g_strconcat(".", prefix, path, nullptr);
    int tree = tree_clone(root->export, source, MOUNT_PLAIN, 0);
    if (tree < 0)
        set_errno_error(error, "cannot reach the share %s", path);
    return tree;
}

void root_make_folder(Root *root, const char *path)
{
    int folder = skeleton_mount_point(&root->skeleton, path, true);
    close_fd(&folder);
}

static bool make_mount_point(Root *root, int tree, const char *path, GError **error)
{
    struct stat status;
    if (fstat(tree, &status) < 0)
        return fail_errno(error, "cannot reach %s", path);
    auto_fd point = skeleton_mount_point(&root->skeleton, path, S_ISDIR(status.st_mode));
    if (point >= 0)
        return true;
    if (errno != ENOENT)
        return fail_errno(error, "cannot make a mount point at %s (choose another path with SRC:DST)", path);
    /* It is among the host's system folders. */
    g_autoptr(PrivateMounts) mounts = private_mounts_new(root->setup, -1);
    if (!private_mounts_add(mounts, path, S_ISDIR(status.st_mode), error))
        return false;
    return private_mounts_seal(mounts, error);
}

bool root_attach(int tree, const char *path, GError **error)
{
    auto_fd point = open_no_links(AT_FDCWD, path, O_PATH);
    if (point < 0 || !tree_attach(tree, point, ""))
        return fail_errno(error, "cannot mount %s", path);
    return true;
}

/* Without this record the share could not be taken away again. */
static bool remember_mount_point(Root *root, const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    auto_fd parent = open_no_links(AT_FDCWD, folder, O_PATH);
    guint64 underneath = parent < 0 ? 0 : mount_id(AT_FDCWD, path);
    if (!underneath)
        return fail_errno(error, "cannot mount %s", path);
    MountPoint *point = g_new(MountPoint, 1);
    *point = (MountPoint){g_steal_fd(&parent), g_path_get_basename(path), underneath};
    g_hash_table_insert(root->mounted, g_strdup(path), point);
    return true;
}

static bool attach_share(Root *root, int tree, const char *path, GError **error)
{
    if (!make_mount_point(root, tree, path, error))
        return false;
    if (!g_hash_table_contains(root->mounted, path) && !remember_mount_point(root, path, error))
        return false;
    return root_attach(tree, path, error);
}

bool root_mount(Root *root, const char *path, GError **error)
{
    auto_fd tree = root_clone_share(root, EXPORT_SHARES, path, error);
    if (tree < 0)
        return false;
    struct stat status;
    if (fstat(tree, &status) < 0)
        return fail_errno(error, "cannot reach the share %s", path);
    /* The host may have replaced a shared file, and nothing can be mounted on a deleted one. */
    if (!S_ISDIR(status.st_mode) && !root_unmount(root, path, error))
        return false;
    return attach_share(root, tree, path, error);
}

static GPtrArray *shares_below(const Root *root, const char *path)
{
    GPtrArray *shares = strings_new();
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, root->mounted);
    for (gpointer share; g_hash_table_iter_next(&iter, &share, nullptr);)
        if (path_below(share, path))
            strings_add(shares, share, nullptr);
    return shares;
}

/*
 * A share whose mode was loosened lies on top of its older self, so there may be several. EINVAL and ENOENT
 * say that the kernel has detached it already, as it does when the host deletes a mount point.
 */
static bool unmount_stack(const MountPoint *point)
{
    if (fchdir(point->parent) < 0)
        return false;
    while (mount_id(point->parent, point->name) != point->underneath)
        if (umount2(point->name, MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
            return errno == EINVAL || errno == ENOENT;
    return true;
}

bool root_unmount(Root *root, const char *path, GError **error)
{
    g_autoptr(GPtrArray) shares = shares_below(root, path);
    FOR_EACH (const char, share, shares) {
        bool unmounted = unmount_stack(g_hash_table_lookup(root->mounted, share));
        int cause = errno;
        if (chdir("/") < 0)
            return fail_errno(error, "cannot return to the root folder");
        errno = cause;
        if (!unmounted)
            return fail_errno(error, "cannot unmount %s", share);
        skeleton_remove_mount_point(&root->skeleton, share);
        g_hash_table_remove(root->mounted, share);
    }
    return true;
}

/* Fills `mounts` with a descriptor of each of `shares`, and drops those that the kernel has detached. */
static bool open_shares(Root *root, GPtrArray *shares, GArray *mounts, GError **error)
{
    while (mounts->len < shares->len) {
        const char *share = shares->pdata[mounts->len];
        auto_fd mount = open_no_links(AT_FDCWD, share, O_PATH);
        if (mount < 0 && errno != ENOENT)
            return fail_errno(error, "cannot reach the share %s", share);
        if (mount >= 0) {
            g_array_append_vals(mounts, &(int){g_steal_fd(&mount)}, 1);
            continue;
        }
        g_hash_table_remove(root->mounted, share);
        g_ptr_array_remove_index(shares, mounts->len);
    }
    return true;
}

/* Relative to the working directory, because the nodelete guard cannot see the agent's descriptors. */
static bool remove_entry(const Root *root, const char *path)
{
    if (fchdir(root->skeleton.writable) < 0)
        return false;
    /* A folder that has mount points in it can still be mounted on. */
    bool removed = remove(path + 1) == 0 || errno == ENOENT || errno == ENOTEMPTY;
    int cause = errno;
    if (chdir("/") < 0)
        return false;
    errno = cause;
    return removed;
}

/* Takes away what root_mount_system() or root_make_link() has put there, if anything. */
static bool clear_path(Root *root, const char *path, GError **error)
{
    while (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        continue;
    if (errno != EINVAL && errno != ENOENT)
        return fail_errno(error, "cannot replace %s", path);
    if (!remove_entry(root, path))
        return fail_errno(error, "cannot replace %s", path);
    return true;
}

bool root_mount_system(Root *root, const char *in_view, const char *path, GError **error)
{
    auto_fd tree = tree_clone(root->system, in_view + 1, MOUNT_READ_ONLY, 0);
    if (tree < 0)
        return fail_errno(error, "cannot reach %s", path);
    g_autoptr(GPtrArray) shares = shares_below(root, path);
    g_autoptr(GArray) mounts = descriptors_new();
    if (!open_shares(root, shares, mounts, error))
        return false;
    /* An older one may have been deleted on the host, and then nothing can be mounted on it. */
    if (shares->len == 0 && !clear_path(root, path, error))
        return false;
    if (!make_mount_point(root, tree, path, error) || !root_attach(tree, path, error))
        return false;
    /* The shares are moved, because that keeps a mount's identity, by which its holders are found. */
    for (guint i = 0; i < shares->len; i++) {
        g_autoptr(GError) failure = nullptr;
        g_hash_table_remove(root->mounted, shares->pdata[i]);
        /* Or a later command would find the host's folder in the share's place. */
        if (!attach_share(root, g_array_index(mounts, int, i), shares->pdata[i], &failure))
            agent_die(failure->message);
    }
    return true;
}

bool root_make_link(Root *root, const char *path, const char *target, GError **error)
{
    if (!clear_path(root, path, error))
        return false;
    g_autofree char *parent = g_path_get_dirname(path);
    auto_fd folder = skeleton_mount_point(&root->skeleton, parent, true);
    if (folder < 0)
        return fail_errno(error, "cannot make %s", parent);
    auto_fd writable = open_no_links(root->skeleton.writable, parent + 1, O_PATH | O_DIRECTORY);
    if (writable < 0 || symlinkat(target, writable, strrchr(path, '/') + 1) < 0)
        return fail_errno(error, "cannot make the link %s", path);
    return true;
}
